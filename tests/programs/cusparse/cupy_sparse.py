"""Holds what cupyx.scipy.sparse computes against NumPy's dense arithmetic."""

import cupy
import numpy
from cupyx import cusparse
from cupyx.scipy import sparse

random = numpy.random.default_rng(1)
host = random.random((12, 12)) * (random.random((12, 12)) < 0.3) + 4 * numpy.eye(12)
right = random.random((12, 3))
on_device, vector = cupy.asarray(right), cupy.asarray(right[:, 0].copy())


def check(name, found, expected):
    found = cusparse.sparseToDense(found) if sparse.issparse(found) else found
    assert numpy.allclose(found.get(), expected), name
    print(name)


a = sparse.csr_matrix(cupy.asarray(numpy.asfortranarray(host)))
check("from dense", a, host)
check("vector", a @ vector, host @ right[:, 0])
check("transposed", a.T @ vector, host.T @ right[:, 0])
check("matrix", a @ on_device, host @ right)
check("product", a @ a, host @ host)
check("sum", a + a.T.tocsr(), host + host.T)
check("csc", a.tocsc(), host)
entries = a.tocoo(copy=True)
cusparse.coosort(entries, "c")
check("coo", entries, host)
check("triangle", cusparse.spsm(a, on_device), numpy.linalg.solve(numpy.tril(host), right))
check("compressed", cusparse.csr2csr_compress(a, 0.5), host * (host > 0.5))
cusparse.csrilu02(a)
factors = cusparse.sparseToDense(a).get()
assert numpy.allclose(((numpy.tril(factors, -1) + numpy.eye(12)) @ numpy.triu(factors))[host != 0], host[host != 0])
print("ok")
