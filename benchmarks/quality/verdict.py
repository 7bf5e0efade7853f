"""How often `compare` gives each verdict on tables whose answer is known."""

import sys

from tests.known_tables import havlicek, linear_rule, made_for_trees, random_labels, verdicts


def main(count=100):
    print("| tables | count | quantum | no difference | classical |\n|---|---|---|---|---|")
    for name, make_table, n_tables in [
        ("random labels", random_labels, count),
        ("a linear rule", linear_rule, count),
        ("made for trees", made_for_trees, max(1, count // 20)),
        ("Havlíček, 400 rows", havlicek, max(1, count // 10)),
    ]:
        found = verdicts(make_table, n_tables)
        cells = [name, n_tables, *(found[v] for v in ("quantum", "no difference", "classical"))]
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
