/**
 * `ctx.request.body` is the request's JSON body, and an object in `body` is sent as JSON.
 * @param {{ request: { body?: { name?: string } } }} ctx
 */
module.exports = async function (ctx) {
  const name = ctx.request.body?.name ?? "world";
  console.log(`greeting ${name}`); // What you print is this call's log.
  return { status: 200, body: { message: `Hello, ${name}!` } };
};
