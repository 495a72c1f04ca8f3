// Choosing several of a list.

/** `chosen` with `item` added or removed, in the order of `all`. */
export const toggled = <T>(all: readonly T[], chosen: T[], item: T): T[] =>
  all.filter((each) => chosen.includes(each) !== (each === item));
