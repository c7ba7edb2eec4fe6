"""Serving a model over HTTP."""

import socket

from uie_distill.commands.models import open_model
from uie_distill.common.errors import UserError, import_optional, log
from uie_distill.options import ServeOptions

SHUTDOWN_TIMEOUT_SECONDS = 5  # within the 10 seconds after which Docker kills a container


def serve(options: ServeOptions) -> None:
    uvicorn = import_optional("uvicorn", "serve")
    application = import_optional("uie_distill.commands.server.app", "serve")
    app = application.create_app(open_model(options))
    with open_listener(options.host, options.port) as listener:
        host, port = listener.getsockname()[:2]
        log.info("Listening on http://%s:%d%s", f"[{host}]" if ":" in host else host, port, application.EXTRACTION_ROUTE)
        config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS)
        uvicorn.Server(config).run([listener])


def open_listener(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:  # TypeError: the host name cannot be encoded
        raise UserError(f"Cannot listen on {host}:{port} ({error}). Choose another --port or --host.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # else each reply waits 40 ms for an acknowledgement
    return listener
