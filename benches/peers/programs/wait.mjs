export default {
  async fetch(_request, env) {
    await new Promise((resolve) => setTimeout(resolve, Number(env.WAIT_MS)));
    return new Response("hello world");
  },
};
