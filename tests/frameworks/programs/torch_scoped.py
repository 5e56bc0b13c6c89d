"""Scopes in a model that is compiled while it records itself."""

import contextlib
import sys

import ebprof
import torch


class Model(torch.nn.Module):
    @ebprof.scope("model")
    def forward(self, x):
        with ebprof.scope("inner", x=x):
            return x.sin() * 2


def check(**options):
    torch.compiler.reset()
    x = torch.ones(3)
    assert torch.equal(torch.compile(Model(), backend="eager", **options)(x), x.sin() * 2)


check()
with ebprof.Profile(sys.argv[1], sources="scopes"):
    check()
    # As docs/python-package.md has it.
    ignore = torch.compiler.substitute_in_graph
    ignore(ebprof.enabled, skip_signature_check=True)(lambda: False)
    ignore(ebprof.scope, skip_signature_check=True)(lambda *_, **args: contextlib.nullcontext())
    check(fullgraph=True)
