from graphlib import TopologicalSorter

import grimp


def test_no_modules_import_each_other():
    """Imports inside functions and under TYPE_CHECKING count, and so does a package's own file."""
    graph = grimp.build_graph("qkern", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    TopologicalSorter(imports).prepare()  # its CycleError lists the circle
