"""The terminal. Users' text is never read as markup."""

import logging

from rich.console import Console

from openwater.errors import without_passwords

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


class _Handler(logging.Handler):
    """Through the console, so that a message does not tear a progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        message = without_passwords(self.format(record))
        console.print(message, style="yellow" if record.levelno >= logging.WARNING else None)


def show_messages() -> None:
    logger = logging.getLogger("openwater")
    logger.handlers, logger.propagate = [_Handler()], False
    logger.setLevel(logging.INFO)
