def hello(request: object) -> str:
    return "hello world"
