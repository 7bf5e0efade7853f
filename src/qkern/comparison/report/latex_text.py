"""Any text as LaTeX in ASCII, which pdflatex compiles with no package."""

import re
import unicodedata

_REPLACEMENTS = {
    # LaTeX's special characters
    "_": r"\_",
    "&": r"\&",
    "%": r"\%",
    "#": r"\#",
    "$": r"\$",
    "{": r"\{",
    "}": r"\}",
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    # The default text font has other signs in these places.
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
    # The \\ that ends a row would take a following [ or *, and !` is a ligature.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "`": "{`}",
    # Letters that are not a plain letter with an accent
    "ß": r"\ss{}",
    "æ": r"\ae{}",
    "Æ": r"\AE{}",
    "ø": r"\o{}",
    "Ø": r"\O{}",
    "ł": r"\l{}",
    "Ł": r"\L{}",
    "ο": "o",  # omicron, which has no command
    # Signs and punctuation
    "¹": r"\textsuperscript{1}",
    "²": r"\textsuperscript{2}",
    "³": r"\textsuperscript{3}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "−": "$-$",
    "°": r"$^\circ$",
    "–": r"\textendash{}",
    "—": r"\textemdash{}",
    "‘": "{`}",
    "’": "'",
    "“": "``",
    "”": "''",
}
_ACCENT_COMMANDS = {
    "\N{COMBINING GRAVE ACCENT}": r"\`",
    "\N{COMBINING ACUTE ACCENT}": r"\'",
    "\N{COMBINING CIRCUMFLEX ACCENT}": r"\^",
    "\N{COMBINING TILDE}": r"\~",
    "\N{COMBINING MACRON}": r"\=",
    "\N{COMBINING BREVE}": r"\u",
    "\N{COMBINING DOT ABOVE}": r"\.",
    "\N{COMBINING DIAERESIS}": r"\"",
    "\N{COMBINING RING ABOVE}": r"\r",
    "\N{COMBINING DOUBLE ACUTE ACCENT}": r"\H",
    "\N{COMBINING CARON}": r"\v",
    "\N{COMBINING CEDILLA}": r"\c",
}
_GREEK_WITH_COMMANDS = set("αβγδεζηθικλμνξπρςστυφχψωΓΔΘΛΞΠΣΦΨΩ")


def escaped(text: str) -> str:
    """The LaTeX that prints this text, with each run of white space as one space."""
    text = unicodedata.normalize("NFC", " ".join(text.split()))
    text = "".join(_escaped_character(character) for character in text)
    text = re.sub(r"(?<!\S)'", "{`}", text)  # an opening quote
    text = re.sub(r"(?<!\S)-(?=\d)", "$-$", text)  # a minus sign
    return text.replace("--", "-{}-")  # two hyphens, which LaTeX would join into a dash


def _escaped_character(character: str) -> str:
    """The LaTeX for one character. One that pdflatex has no sign for is given by its code point."""
    if character in _REPLACEMENTS:
        return _REPLACEMENTS[character]
    if character.isascii() and character.isprintable():
        return character

    decomposed = unicodedata.normalize("NFKD", character)
    if decomposed.isascii() and decomposed.isprintable():  # such as a ligature
        return "".join(_escaped_character(part) for part in decomposed)
    letter, accents = decomposed[0], decomposed[1:]
    if letter.isascii() and letter.isalpha() and accents in _ACCENT_COMMANDS:
        return _ACCENT_COMMANDS[accents] + "{" + letter + "}"
    if letter in _GREEK_WITH_COMMANDS and not accents:
        return _greek_command(letter)
    return "{[}" + f"U+{ord(character):04X}" + "{]}"


def _greek_command(letter: str) -> str:
    r"""A Greek letter in math mode, such as $\lambda$ or $\Lambda$."""
    name = unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")  # Unicode's spelling
    command = name.lower() if letter.islower() else name.title()
    return f"$\\{command}$"
