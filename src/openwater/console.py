"""The terminal. Users' text is never read as markup."""

import logging

from rich.console import Console

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


class _Handler(logging.Handler):
    """Through the console, so that a message does not tear a progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        console.print(self.format(record), style="yellow" if record.levelno >= logging.WARNING else None)


def show_messages() -> None:
    logger = logging.getLogger("openwater")
    logger.handlers, logger.propagate = [_Handler()], False
    logger.setLevel(logging.INFO)
