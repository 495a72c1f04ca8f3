from fastapi import FastAPI

app = FastAPI()  # Any ASGI or WSGI application will do. This one describes itself at /docs.


@app.get("/")
async def greet(name: str = "world") -> dict[str, str]:
    print(f"greeting {name}")  # What you print is this call's log.
    return {"message": f"Hello, {name}!"}
