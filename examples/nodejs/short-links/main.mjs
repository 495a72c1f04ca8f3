// Redirects short names to long addresses. Deploy it with the route /go/{name}.
import { links } from "./links.mjs";

/** @param {{ request: { params: Record<string, string> } }} context */
export default async function ({ request }) {
  const location = links.get(request.params.name);
  if (!location) return { status: 404, body: { error: "no such link", links: [...links.keys()] } };
  return { status: 302, headers: { location } };
}
