export const links = new Map([
  ["docs", "https://example.com/handbook/engineering"],
  ["status", "https://status.example.com/"],
]);
