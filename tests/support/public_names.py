"""Every public name, by the path that the manual gives it."""

import inspect

import tf_entropy as te
import tf_entropy_lite as tel

MODULES = {"te": te, "te.layers": te.layers, "te.quant": te.quant, "te.compat": te.compat}
PUBLIC = {
    f"{prefix}.{name}": getattr(module, name)
    for prefix, module in {**MODULES, "tel": tel}.items()
    for name in module.__all__
    if not inspect.ismodule(getattr(module, name))
}
