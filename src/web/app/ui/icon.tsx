// Line icons on a grid of 16.

const RING = "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2z";

const PATHS = {
  alert: `${RING}M8 5v3.5M8 11v.01`,
  bolt: "M9 1.5 3.5 9H8l-1 5.5L12.5 7H8z",
  chart: "M3 13.5V9M8 13.5v-11M13 13.5V6",
  check: "m3 8.5 3.5 3.5L13 4.5",
  clock: `${RING}M8 5v3l2 1.5`,
  close: "m4 4 8 8M12 4l-8 8",
  copy: "M6 6h7.5v7.5H6zM10 3.5v-1H2.5V10h1",
  download: "M8 2.5V10M5 7.5l3 3 3-3M2.5 11v2.5h11V11",
  edit: "m10.5 2.5 3 3-8 8h-3v-3zM9 4l3 3",
  file: "M3.5 2h6l3 3v9h-9zM9 2v3.5h3.5",
  key: "M5.5 7.5a3 3 0 1 0 0 6 3 3 0 0 0 0-6zM7.7 8.3l5.8-5.8M11.5 4.5l2 2",
  layers: "M8 2.5 14 6 8 9.5 2 6zM2 10l6 3.5 6-3.5",
  leave: "M6.5 2.5h-4v11h4M10.5 5l3 3-3 3M13 8H6.5",
  moon: "M13.5 9.5A5.8 5.8 0 1 1 6.5 2.5a5 5 0 0 0 7 7z",
  pause: "M5.5 3.5v9M10.5 3.5v9",
  play: "M4.5 3v10L13 8z",
  plus: "M8 3v10M3 8h10",
  search: "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9zM10.5 10.5l3 3",
  stop: "M4 4h8v8H4z",
  sun: "M8 5.5a2.5 2.5 0 1 0 0 5 2.5 2.5 0 0 0 0-5zM8 1.5v1M8 13.5v1M1.5 8h1M13.5 8h1M3.4 3.4l.7.7M11.9 11.9l.7.7M3.4 12.6l.7-.7M11.9 4.1l.7-.7",
  trash: "M2.5 4.5h11M6 4.5v-2h4v2M4 4.5l.5 9h7l.5-9",
  undo: "m5.5 3-3 3 3 3M3 6h7a3.5 3.5 0 0 1 0 7H7",
  upload: "M8 10.5V3M5 5.5l3-3 3 3M2.5 11v2.5h11V11",
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg class="icon" viewBox="0 0 16 16" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}
