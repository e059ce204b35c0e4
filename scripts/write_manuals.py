"""Writes man pages and shell completions from the programs' own --help, so that they cannot drift apart.

usage: write_manuals.py BIN_FOLDER SHARE_FOLDER PROGRAM...
"""

import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

SUBCOMMANDS = {"hopsum-dedup": ["find", "estimate", "index", "reclaim"]}


@dataclass
class Help:
    subcommand: str
    text: str

    def options(self) -> list[str]:
        # They start their lines; a description that goes on is indented further.
        heads = re.findall(r"^ {1,12}(-\S.*?)(?:  +[^- ]|$)", self.text, re.MULTILINE)
        return sorted({name for head in heads for name in re.findall(r"--[a-z][a-z-]*", head)})


def read_help(program: Path, subcommand: str) -> Help:
    command = [str(program), *subcommand.split(), "--help"]
    text = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return Help(subcommand, text.replace(str(program), program.name))


def man_page(name: str, pages: list[Help]) -> str:
    def roff(text: str) -> str:
        lines = text.strip().replace("\\", "\\e").replace("-", "\\-").splitlines()
        return "\n".join("\\&" + line.rstrip() for line in lines)

    summary, _, usage = pages[0].text.partition("\n\n")
    sections = [("DESCRIPTION", usage), *((page.subcommand.upper(), page.text) for page in pages[1:])]
    body = "".join(f".SH {title}\n.nf\n{roff(text)}\n.fi\n" for title, text in sections)
    see_also = ".SH SEE ALSO\nThe manual, in share/doc/hopsum/.\n"
    return f".TH {name.upper()} 1\n.SH NAME\n{name} \\- {' '.join(summary.split())}\n{body}{see_also}"


def bash_completion(name: str, pages: list[Help]) -> str:
    function = "_" + name.replace("-", "_")
    cases = "".join(f"    {page.subcommand or '*'}) words='{' '.join(page.options())}' ;;\n" for page in pages[::-1])
    subcommands = " ".join(SUBCOMMANDS.get(name, []))
    return (
        f"{function}() {{\n  local words\n  case ${{COMP_WORDS[1]}} in\n{cases}  esac\n"
        f"  [[ $2 == -* ]] || {{ ((COMP_CWORD == 1)) && words='{subcommands}' || words=; }}\n"
        f'  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$2")\n}}\ncomplete -o default -F {function} {name}\n'
    )


def zsh_completion(name: str, pages: list[Help]) -> str:
    cases = "".join(f"    {page.subcommand or '*'}) compadd -- {' '.join(page.options())} ;;\n" for page in pages[::-1])
    first = f"elif ((CURRENT == 2)); then\n  compadd {' '.join(SUBCOMMANDS[name])}\n" if name in SUBCOMMANDS else ""
    options = f"if [[ $PREFIX == -* ]]; then\n  case $words[2] in\n{cases}  esac\n"
    return f"#compdef {name}\n{options}{first}else\n  _files\nfi\n"


def main(bin_folder: str, share_folder: str, *programs: str) -> None:
    for name in programs:
        pages = [read_help(Path(bin_folder, name), subcommand) for subcommand in ["", *SUBCOMMANDS.get(name, [])]]
        for relative, text in {
            f"man/man1/{name}.1": man_page(name, pages),
            f"bash-completion/completions/{name}": bash_completion(name, pages),
            f"zsh/site-functions/_{name}": zsh_completion(name, pages),
        }.items():
            path = Path(share_folder, relative)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)


if __name__ == "__main__":
    main(*sys.argv[1:])
