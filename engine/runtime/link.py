"""Calls between two processes of one worker, over a pair of sockets that nothing else can reach."""

import asyncio
import itertools
import pickle
import socket
from typing import Any, Self

from engine.errors import RunError

_SIZE_BYTES = 8
_BUFFER_BYTES = 2**24


class Link:
    """Each end awaits the methods of the other's `served`."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, served: object) -> None:
        self._reader, self._writer, self._served = reader, writer, served
        self._numbers = itertools.count()
        self._asked: dict[int, asyncio.Future[Any]] = {}
        self._serving: set[asyncio.Task[None]] = set()
        self.listening = asyncio.create_task(self._listen())  # ends when the other process does

    @classmethod
    async def over(cls, end: socket.socket, served: object) -> Self:
        return cls(*await asyncio.open_connection(sock=end, limit=_BUFFER_BYTES), served)

    async def call(self, method: str, *arguments: Any) -> Any:
        if self.listening.done():
            raise self.listening.result()
        number, reply = next(self._numbers), asyncio.get_running_loop().create_future()
        self._send(number, method, arguments)
        self._asked[number] = reply
        try:
            result = await reply
        finally:
            del self._asked[number]
        if isinstance(result, Exception):
            raise result
        return result

    async def _listen(self) -> RunError:
        try:
            while True:
                size = int.from_bytes(await self._reader.readexactly(_SIZE_BYTES))
                number, method, value = pickle.loads(await self._reader.readexactly(size))
                if method:
                    self._serving.add(task := asyncio.create_task(self._serve(number, method, value)))
                    task.add_done_callback(self._serving.discard)
                elif (reply := self._asked.get(number)) and not reply.done():
                    reply.set_result(value)
        except (asyncio.IncompleteReadError, ConnectionError):
            lost = RunError("one of its processes ended")
        except Exception as error:
            lost = RunError(f"one of its processes sent what another cannot read: {error}")
        finally:
            self._writer.close()
        for reply in self._asked.values():
            if not reply.done():
                reply.set_result(lost)
        return lost

    async def _serve(self, number: int, method: str, arguments: tuple[Any, ...]) -> None:
        try:
            self._send(number, None, await getattr(self._served, method)(*arguments))
        except Exception as error:
            self._send(number, None, _Travelling(error))

    def _send(self, *message: Any) -> None:
        data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        if not self._writer.is_closing():
            self._writer.write(len(data).to_bytes(_SIZE_BYTES) + data)


class _Travelling:
    """Many errors cannot be rebuilt from their `args`, or hold a connection. Their words travel."""

    def __init__(self, error: Exception) -> None:
        self._error = error

    def __reduce__(self) -> Any:
        error = self._error
        for recipe in (error.__reduce__(), (_uninitialised, (type(error), *error.args), vars(error))):
            try:
                make, arguments, *state = pickle.loads(pickle.dumps(recipe))
                vars(copy := make(*arguments)).update(*state)
                if str(copy) == str(error):
                    return recipe
            except Exception:
                continue
        return _named_error, (type(error).__name__, str(error))


def _uninitialised(kind: type[Exception], *arguments: Any) -> Exception:
    return kind.__new__(kind, *arguments)


def _named_error(name: str, words: str) -> Exception:
    return type(name, (Exception,), {})(words)
