from fastapi import FastAPI, Request, WebSocket
from fastapi.responses import PlainTextResponse

app = FastAPI()


@app.get("/client", response_class=PlainTextResponse)
def client(request: Request) -> str:
    return f"{request.url.scheme} {request.client.host}"


@app.websocket("/chat")
async def chat(socket: WebSocket) -> None:
    await socket.accept()
    async for text in socket.iter_text():
        await socket.send_text(text)
