"""Split a shell script into its top-level commands, keeping the position of every word."""

from collections.abc import Iterator

_OPERATORS = ("&&", "||", ";", "|", "&", "\n")
_CLOSERS = {"(": ")", "{": "}", "[": "]", '"': '"', "`": "`"}
_COMPOUND_OPENERS = ("{", "if", "for", "while", "until", "case")
_COMPOUND_CLOSERS = ("}", "fi", "done", "esac")
_COMMAND_PREFIXES = ("{", "if", "while", "until", "then", "elif", "else", "do", "!", *_OPERATORS)


class Command:
    """A pipeline or compound command. `words` are as written, and `operator` follows it."""

    def __init__(self) -> None:
        self.words: list[str] = []
        self.offsets: list[int] = []
        self.operator = ""
        self.is_pipeline = False

    @property
    def start(self) -> int:
        return self.offsets[0]

    @property
    def end(self) -> int:
        return self.offsets[-1] + len(self.words[-1])


def split_commands(script: str) -> list[Command]:
    """Return the top-level commands of `script`, or [] if its syntax is not understood."""
    commands, depth, is_command_start = [Command()], 0, True
    try:
        words = list(_iter_words(script))
    except IndexError, ValueError, RecursionError:
        return []
    for offset, word in words:
        command = commands[-1]
        if is_command_start:
            depth += (word in _COMPOUND_OPENERS) - (word in _COMPOUND_CLOSERS)
        is_command_start = word in _OPERATORS or (is_command_start and word in _COMMAND_PREFIXES)
        if depth or word not in _OPERATORS or word == "|":
            command.words.append(word)
            command.offsets.append(offset)
            command.is_pipeline |= word == "|" and not depth
        elif command.words:
            command.operator = ";" if word == "\n" else word
            commands.append(Command())
        elif word != "\n":
            return []
    return [] if depth else [command for command in commands if command.words]


def _iter_words(script: str) -> Iterator[tuple[int, str]]:
    index = 0
    while index < len(script):
        start = index
        if script[index] in " \t":
            index += 1
        elif script[index] == "#":
            index = f"{script}\n".index("\n", index)
        elif script.startswith("<<", index):
            raise ValueError("here-documents are not parsed")
        elif script.startswith(_OPERATORS, index):
            index += 2 if script.startswith(("&&", "||"), index) else 1
            yield start, script[start:index]
        else:
            while index < len(script) and script[index] not in " \t\n;|&":
                index = _skip_element(script, index, is_quoted=False)
            yield start, script[start:index]


def _skip_element(script: str, index: int, *, is_quoted: bool) -> int:
    """Return the index after the character, escape, quotation or expansion at `index`."""
    character = script[index]
    if character == "\\" or (not is_quoted and script.startswith((">&", "<&", ">|"), index)):
        return index + 2
    if character == "'" and not is_quoted:
        return script.index("'", index + 1) + 1
    if script.startswith(("$(", "${", "$["), index):
        index += 1
    elif character not in ("`" if is_quoted else '"`('):
        return index + 1
    opener = script[index]
    index += 1
    while script[index] != _CLOSERS[opener]:
        index = _skip_element(script, index, is_quoted=opener == '"')
    return index + 1
