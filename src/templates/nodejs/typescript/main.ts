interface Context {
  /** `body` is the request's JSON body. */
  request: { body?: { name?: string } };
}

/** An object in `body` is sent as JSON. */
export default async function ({ request }: Context): Promise<{ status: number; body: object }> {
  const name = request.body?.name ?? "world";
  console.log(`greeting ${name}`); // What you print is this call's log.
  return { status: 200, body: { message: `Hello, ${name}!` } };
}
