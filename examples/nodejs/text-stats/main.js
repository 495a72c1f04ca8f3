// Counts the words of the posted text, in any language. ?top=3 sets how many to list.

const WORDS_PER_MINUTE = 200;

/** @param {{ request: { rawBody: Buffer, query: { top?: string } } }} context */
module.exports = async function ({ request }) {
  const text = request.rawBody.toString().toLowerCase();
  const words = text.match(/[\p{L}\p{N}]+(?:['’-][\p{L}\p{N}]+)*/gu) ?? [];
  /** @type {Map<string, number>} */
  const counts = new Map();
  for (const word of words) counts.set(word, (counts.get(word) ?? 0) + 1);
  const top = [...counts].sort((a, b) => b[1] - a[1]).slice(0, Number(request.query.top) || 10);
  const minutes = Math.ceil(words.length / WORDS_PER_MINUTE);
  return { status: 200, body: { words: words.length, minutes, top } };
};
