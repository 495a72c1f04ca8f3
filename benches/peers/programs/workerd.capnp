using Workerd = import "/workerd/workerd.capnp";

const hello :Workerd.Config = (
  services = [(name = "hello", worker = (
    compatibilityDate = "2026-01-01",
    modules = [(name = "hello", esModule = "export default { fetch: () => new Response('hello world') };")],
  ))],
  sockets = [(name = "http", http = (), service = "hello")],
);

const wait :Workerd.Config = (
  services = [(name = "wait", worker = (
    compatibilityDate = "2026-01-01",
    modules = [(name = "wait", esModule = embed "wait.mjs")],
    bindings = [(name = "WAIT_MS", fromEnvironment = "WAIT_MS")],
  ))],
  sockets = [(name = "http", http = (), service = "wait")],
);
