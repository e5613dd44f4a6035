"""The x86-64 code of stubs. A few fixed sequences need no compiler."""

import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

FAILURE = 999  # no NVIDIA library has it for success; the GPU layer fails with it too

# Pointers in a library's writable page. The loader fills the first two.
GETENV, PATCHER = "getenv", "__gmon_start__"
LOGS = {"events log": b"TORCHREPRO_GPU_EVENTS", "wants log": b"TORCHREPRO_WANTS"}
START, _REPORT, _ASK = "start", "report", "ask"
_EVENTS, _WANTS = LOGS
_ADVICE = "(a stub in this lean stack; --full-stack has the real one)"


@dataclass(frozen=True)
class To:
    """The last four bytes of an instruction: how far it is from there to a label, or to a text."""

    target: str | bytes


Code = Sequence[bytes | To]

_ = bytes.fromhex

_EXIT = _("bf 7d000000  b8 e7000000  0f 05")  # exit_group(125)


def starting(own: Code) -> Code:
    """Run on loading. It finds the logs while the environment is still the probe's, and lets the
    GPU layer, if there is one, put its stand-ins in place."""
    finding: Iterator[Code] = (
        [
            *(_("48 8d 3d"), To(variable)),  # lea variable, %rdi
            *(_("ff 15"), To(GETENV)),  # call *getenv
            *(_("48 89 05"), To(log)),  # mov %rax, log
        ]
        for log, variable in LOGS.items()
    )
    return [
        _("50"),  # push %rax
        *chain(*finding, own),
        _("58"),  # pop %rax
        *(_("48 8b 05"), To(PATCHER)),  # mov patcher, %rax
        _("48 85 c0  74 02"),  # test %rax, %rax; jz 1f
        _("ff e0"),  # jmp *%rax
        _("c3"),  # 1: ret
    ]


ROUTINES: dict[str, Code] = {
    _ASK: [*(_("48 8b 3d"), To(_WANTS)), *(_("e8"), To(_REPORT)), _EXIT],  # mov; call report
    # Appends the %r9 bytes at %r8 to the log that %rdi names, or else to stderr, and returns %r10.
    _REPORT: [
        _("b8 02000000"),  # mov $2, %eax: stderr, and also SYS_open
        _("48 85 ff  74 0c"),  # test %rdi, %rdi; jz 1f
        _("be 41040800"),  # mov $O_WRONLY|O_CREAT|O_APPEND|O_CLOEXEC, %esi
        _("ba 80010000  0f 05"),  # mov $0600, %edx; syscall
        _("89 c7  4c 89 c6  4c 89 ca"),  # 1: mov %eax, %edi; mov %r8, %rsi; mov %r9, %rdx
        _("b8 01000000  0f 05"),  # mov $SYS_write, %eax; syscall
        _("48 85 c0  78 10"),  # test %rax, %rax; js 3f
        _("83 ff 02  74 07"),  # cmp $2, %edi; je 2f
        _("b8 03000000  0f 05"),  # mov $SYS_close, %eax; syscall
        _("4c 89 d0  c3"),  # 2: mov %r10, %rax; ret
        # Carrying on after a lost event could turn "inconclusive" into a wrong verdict.
        _EXIT,  # 3:
    ],
}


def _int(value: int) -> bytes:
    return struct.pack("<i", value)


def _holding(line: str) -> Code:
    text = f"{line}\n".encode()
    return [_("4c 8d 05"), To(text), _("41 b9") + _int(len(text))]  # lea text, %r8; mov $size, %r9d


def refusal(name: str) -> Code:
    """Logs an `unsupported` event, and fails."""
    return [
        *_holding(f"unsupported {name} {_ADVICE}"),
        *(_("48 8b 3d"), To(_EVENTS)),  # mov events_log, %rdi
        _("41 ba") + _int(FAILURE),  # mov $FAILURE, %r10d
        *(_("e9"), To(_REPORT)),  # jmp report
    ]


def asking_for(part: str, name: str) -> Code:
    """Logs that the run wants a part of the stack, and ends the process."""
    return [*_holding(f"wants {part} {name}"), _("e9"), To(_ASK)]  # jmp ask


def filling_table(table: str, functions: Sequence[str], first: int = 0) -> Code:
    steps: Iterator[Code] = (
        # lea function, %rax; mov %rax, offset(%rdx)
        [_("48 8d 05"), To(function), _("48 89 82") + _int(8 * slot)]
        for slot, function in enumerate(functions, first)
    )
    return [_("48 8d 15"), To(table), *chain(*steps)]  # lea table, %rdx


def filling_type_info(name: str, methods: str) -> Code:
    """As that of a C++ class with no bases. `methods` is an import."""
    return [
        *(_("48 8d 15"), To(name)),  # lea type_info, %rdx
        *(_("48 8b 05"), To(methods)),  # mov methods, %rax
        _("48 83 c0 10  48 89 02"),  # add $16, %rax; mov %rax, (%rdx)
        *(_("48 8d 05"), To(name.removeprefix("_ZTI").encode())),  # lea name, %rax
        _("48 89 42 08"),  # mov %rax, 8(%rdx)
    ]


def constructing_once(table: str, flag: str, afterwards: str) -> Code:
    """A C++ object with only a count of references, whose methods start at `table`[2]."""
    return [
        *(_("48 8d 15"), To(flag)),  # lea flag, %rdx
        *(_("80 3a 00  0f 85"), To(afterwards)),  # cmpb $0, (%rdx); jne afterwards
        _("c6 02 01"),  # movb $1, (%rdx)
        *(_("48 8d 05"), To(table)),  # lea table, %rax
        _("48 83 c0 10  48 89 07"),  # add $16, %rax; mov %rax, (%rdi)
        _("48 c7 47 08 00000000  c3"),  # movq $0, 8(%rdi); ret
    ]


def swapping_methods(getter: str, table: str) -> Code:
    """Of the C++ object that an imported function returns."""
    return [
        *(_("ff 15"), To(getter)),  # call *getter
        *(_("48 8d 15"), To(table)),  # lea table, %rdx
        _("48 89 10"),  # mov %rdx, (%rax)
    ]


def returning(value: int) -> Code:
    return [_("b8") + _int(value), _("c3")]  # mov $value, %eax; ret


def returning_address(of: str | bytes) -> Code:
    return [_("48 8d 05"), To(of), _("c3")]  # lea of, %rax; ret


def storing(value: int) -> Code:
    """int f(int *answer)"""
    return [_("c7 07") + _int(value), *returning(0)]  # movl $value, (%rdi)


def storing_one_of(name: str, values: Sequence[int]) -> Code:
    """int f(int index, int *answer)"""
    cases = [
        # cmp $index, %edi; jne 1f; movl $value, (%rsi); xor %eax, %eax; ret; 1:
        _("81 ff") + _int(index) + _("75 09  c7 06") + _int(value) + _("31 c0  c3")
        for index, value in enumerate(values)
    ]
    return [*cases, *refusal(name)]


def size_of(code: Code) -> int:
    """With room for the jump that the GPU layer writes over a function."""
    size = sum(4 if isinstance(part, To) else len(part) for part in code)
    return -(-size // 16) * 16


def assemble(
    functions: Mapping[str, Code], address: int, pointers: Mapping[str, int]
) -> tuple[bytes, dict[str, int]]:
    """The code, followed by its texts, for that address; and where each function starts."""
    starts, end = {}, address
    for name, code in functions.items():
        starts[name], end = end, end + size_of(code)
    places: dict[str | bytes, int] = dict([*starts.items(), *pointers.items()])
    done, texts = bytearray(), bytearray()
    for name, code in functions.items():
        for part in code:
            if isinstance(part, bytes):
                done += part
                continue
            if isinstance(part.target, bytes) and part.target not in places:
                places[part.target] = end + len(texts)
                texts += part.target + b"\0"
            done += _int(places[part.target] - (address + len(done) + 4))
        done = done.ljust(starts[name] + size_of(code) - address, b"\xcc")
    return bytes(done + texts), starts
