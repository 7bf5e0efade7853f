"""Problems for tests, made through the doors that the commands and the studies use."""

from qkern import TableEncoder, TableModel
from qkern.comparison.run import given_test_set, read_arguments
from qkern.tables.encoder import ROLES


def problem_of_table(table, target=-1, **options):
    """As a command reads a file."""
    roles = {role: options.pop(role) for role in ROLES if role in options}
    encoder = TableEncoder(by_name=True, **roles)
    return TableModel(None, encoder=encoder, target=target, **options).problem(table)


def problem_and_test_set(X, y, test, **options):
    """As `compare` reads its arguments."""
    problem = read_arguments(X, y, **options)
    return problem, given_test_set(problem, test)


def said(remarks):
    return [str(remark) for remark in remarks]
