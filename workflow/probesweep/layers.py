"""The paper's layer groups."""

LAYER_GROUPS = ("embedding", "bottom", "middle", "top", "last")


def layer_group(layer: int, n_layers: int) -> str:
    third = n_layers // 3
    if layer == 0:
        return "embedding"
    if layer == n_layers:
        return "last"
    if layer <= third:
        return "bottom"
    return "top" if layer >= n_layers - third else "middle"
