using Workerd = import "/workerd/workerd.capnp";

const config :Workerd.Config = (
  services = [(name = "hello", worker = (
    compatibilityDate = "2026-01-01",
    modules = [(name = "hello", esModule = "export default { fetch: () => new Response('hello world') };")],
  ))],
  sockets = [(name = "http", http = (), service = "hello")],
);
