"""Reading what `torch.save` wrote, without importing or calling anything that it names.

Such a file is a zip of one pickle and the tensors' bytes. A pickle is a program for a stack machine. This
follows the instructions that build plain values, and only takes note of those that would make an object.
"""

import math
import pickletools
import zipfile
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

LARGEST_PICKLE = 4 * 2**20  # bytes. That of YOLO11n with its optimiser has a twentieth of this
MOST_TENSOR_BYTES = 2**30  # read from one file. YOLOv8x in fp32 has about a quarter of this
LONGEST_NAME = 200

DTYPES = {
    "torch.HalfStorage": torch.float16,
    "torch.BFloat16Storage": torch.bfloat16,
    "torch.FloatStorage": torch.float32,
    "torch.DoubleStorage": torch.float64,
    "torch.LongStorage": torch.int64,
}
LITERALS = {
    *("BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT", "NONE"),
    *("BINUNICODE", "SHORT_BINUNICODE", "BINBYTES", "SHORT_BINBYTES"),
}
TUPLE_LENGTHS = {"EMPTY_TUPLE": 0, "TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}


class TooLargeError(ValueError):
    pass


@dataclass(eq=False)
class StandIn:
    """In place of a class or a function, or of what calling it would have given."""

    name: str  # with its module
    arguments: Any = field(default=(), repr=False)
    state: Any = field(default=None, repr=False)  # an object's attributes


class TorchArchive:
    """`contents` is what was saved. A tensor stays a stand-in, and its bytes unread, until `tensor`."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        (pickled,) = (entry for entry in archive.infolist() if entry.filename.endswith("/data.pkl"))
        if pickled.file_size > LARGEST_PICKLE:
            raise TooLargeError(f"over {LARGEST_PICKLE >> 20} MB besides its tensors")
        self.archive, self.folder = archive, pickled.filename.removesuffix("data.pkl")
        self.bytes_read = 0
        self.contents = _unpickle(self._read(pickled))

    def tensor(self, stored: StandIn) -> Tensor:
        if stored.name == "torch._utils._rebuild_parameter":
            stored = stored.arguments[0]
        if stored.name != "torch._utils._rebuild_tensor_v2":
            raise ValueError(f"{stored.name} is no tensor")
        (_, storage_type, key, *_), offset, shape, strides = stored.arguments[:4]
        if not isinstance(key, str):
            raise TypeError("a storage's key is text")
        data = bytearray(self._read(self.archive.getinfo(f"{self.folder}data/{key}")))
        values = torch.frombuffer(data, dtype=DTYPES[storage_type.name])
        tensor = values.as_strided(shape, strides, offset)
        if math.prod(tensor.shape) > len(values):
            raise ValueError("a tensor repeats its values")
        return tensor

    def _read(self, entry: zipfile.ZipInfo) -> bytes:
        self.bytes_read += entry.file_size
        if self.bytes_read > MOST_TENSOR_BYTES:
            raise TooLargeError(f"over {MOST_TENSOR_BYTES >> 30} GB of weights")
        with self.archive.open(entry) as file:
            return file.read(entry.file_size)


def _unpickle(program: bytes) -> Any:
    """Nothing here recurses into a value, so neither deep nesting nor a cycle can exhaust the stack."""
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[Any, Any] = {}

    def pop_from(start: int) -> list[Any]:
        items = stack[start:]
        del stack[start:]
        return items

    for opcode, argument, _ in pickletools.genops(program):
        match opcode.name:
            case name if name in LITERALS:
                stack.append(argument)
            case "NEWTRUE" | "NEWFALSE" as name:
                stack.append(name == "NEWTRUE")
            case "BINPUT" | "LONG_BINPUT":
                memo[argument] = stack[-1]
            case "MEMOIZE":
                memo[len(memo)] = stack[-1]
            case "BINGET" | "LONG_BINGET":
                stack.append(memo[argument])
            case "MARK":
                marks.append(len(stack))
            case "TUPLE" | "FROZENSET":
                stack.append(tuple(pop_from(marks.pop())))
            case name if name in TUPLE_LENGTHS:
                stack.append(tuple(pop_from(len(stack) - TUPLE_LENGTHS[name])))
            case "EMPTY_LIST" | "EMPTY_SET":
                stack.append([])
            case "EMPTY_DICT":
                stack.append({})
            case "APPEND" | "APPENDS" | "ADDITEMS" as name:
                items = pop_from(-1 if name == "APPEND" else marks.pop())
                if isinstance(stack[-1], list):
                    stack[-1].extend(items)
            case "SETITEM" | "SETITEMS" as name:
                items = pop_from(-2 if name == "SETITEM" else marks.pop())
                if isinstance(stack[-1], dict):
                    pairs = zip(items[::2], items[1::2], strict=True)
                    stack[-1].update(pair for pair in pairs if _is_plain_key(pair[0]))
            case "GLOBAL":
                stack.append(StandIn(str(argument)[:LONGEST_NAME].replace(" ", ".")))
            case "STACK_GLOBAL":
                stack.append(StandIn(".".join(part[:LONGEST_NAME] for part in pop_from(-2))))
            case "REDUCE" | "NEWOBJ":
                callee, arguments = pop_from(-2)
                is_dict = callee.name == "collections.OrderedDict"
                stack.append({} if is_dict else StandIn(callee.name, arguments))
            case "BUILD":
                state = stack.pop()
                if isinstance(stack[-1], StandIn):
                    stack[-1].state = state
            case "PROTO" | "FRAME" | "STOP" | "BINPERSID":  # a storage stays the tuple that identifies it
                pass
            case name:
                raise ValueError(f"torch.save does not write the instruction {name}")
    return stack.pop()


def _is_plain_key(key: Any) -> bool:
    """Hashing a tuple would recurse, and large numbers can be made to collide."""
    return isinstance(key, str) or (isinstance(key, int) and abs(key) < 2**32)
