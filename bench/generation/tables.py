"""The head of a printed table."""

from report import print_row


def print_header(title: str, labels: list[str], figures: list[str]) -> None:
    print(f"\n## {title}\n")
    print_row([*labels, *figures])
    print_row(["---"] * len(labels) + ["--:"] * len(figures))
