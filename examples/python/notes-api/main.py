"""A FastAPI application, as it would run anywhere. It describes itself at /docs."""

from uuid import uuid4

from fastapi import BackgroundTasks, FastAPI, HTTPException, Request, Response
from pydantic import BaseModel, Field

app = FastAPI(title="Notes")


class Note(BaseModel):
    text: str = Field(min_length=1, max_length=1000)


# Lost when the process stops: a real application would use a database.
notes: dict[str, Note] = {}


@app.post("/notes", status_code=201)
async def add(note: Note, request: Request, response: Response, later: BackgroundTasks) -> Note:
    key = uuid4().hex
    notes[key] = note
    response.headers["Location"] = str(request.url_for("read", key=key))
    later.add_task(print, f"stored the note {key}")  # After the answer, in this call's log.
    return note


@app.get("/notes/{key}")
async def read(key: str) -> Note:
    if key not in notes:
        raise HTTPException(404, "no such note")
    return notes[key]
