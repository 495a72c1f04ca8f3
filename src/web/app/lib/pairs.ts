// Rows of a name and a value, as they are typed: a query, headers, variables.

export type Pair = [name: string, value: string];

/** Without the rows that have no name. */
export const named = (pairs: Pair[]): Pair[] =>
  pairs.map(([name, value]): Pair => [name.trim(), value]).filter(([name]) => name);
