"""Two releases of a small library of our own, with one change of each kind between them."""

ONE = {
    "acme/__init__.py": "from .parts import Mlp, Norm\nfrom .maths import clip, scale",
    "acme/parts/__init__.py": "from .dense import Mlp\nfrom .norms import Norm, Centre",
    "acme/parts/dense.py": """
        class Mlp(nn.Module):
            def __init__(self, width):
                super(Mlp, self).__init__()
                self.width = width
                self.fc = nn.Linear(width, width)

            def forward(self, x):
                y = self.fc(x)
                return torch.tanh(y)
    """,
    "acme/parts/norms.py": """
        class Norm(nn.Module):
            def __init__(self):
                super().__init__()

            def forward(self, x):
                return x / (x.norm() + 0.5)

        class Centre(nn.Module):
            def forward(self, x):
                return x - x.mean()
    """,
    "acme/gates.py": """
        class Gate(nn.Module):
            def forward(self, x):
                return torch.where(x > x.mean(), x, torch.zeros_like(x)) + x.abs().max()

        class Shift(nn.Module):
            def __init__(self, t=0.25):
                super().__init__()
                self.t = t
                self.w = nn.Parameter(torch.full([4], 3.0))

            def forward(self, x):
                return x * self.w + self.t

        class Curve(nn.Module):
            def forward(self, x):
                return bend(x)

        def bend(x):
            return x.sin()

        class Doomed(nn.Module):
            def forward(self, x):
                return x.flip(0)
    """,
    "acme/maths.py": """
        def scale(x, k=2.0):
            return x * k

        def clip(x, high=1.0):
            return x.clamp(max=high)

        def blend(x, y, share=0.5):
            return x * share + y

        def same(x):
            return x + 1
    """,
}
TWO = {
    "acme/__init__.py": "from .layers import Mlp, Norm\nfrom .maths import clip, scale",
    "acme/layers/__init__.py": "from .dense import Mlp\nfrom .norms import Norm, Centre",
    "acme/layers/dense.py": """
        class Mlp(nn.Module):
            '''Now it is documented.'''

            def __init__(self, width: int, drop: float = 0.0, norm=None, gated=False) -> None:
                super().__init__()
                self.width = width
                self.half_width = width // 2
                self.fc = torch.nn.Linear(width, width)
                self.drop = nn.Dropout(drop)
                self.norm = norm(width) if norm is not None else nn.Identity()
                self.gated = gated

            def forward(self, x: torch.Tensor) -> torch.Tensor:
                hidden = self.drop(self.fc(x))
                hidden = self.norm(hidden)
                if self.gated:
                    hidden = hidden * x
                return torch.tanh(hidden)
    """,
    "acme/layers/norms.py": """
        class Norm(nn.Module):
            def __init__(self, eps=1e-6, centred=True):
                super().__init__()
                self.eps = eps
                self.centred = centred

            def forward(self, x):
                if self.centred:
                    x = x - x.mean()
                return x / (x.norm() + self.eps)

        class Centre(nn.Module):
            def forward(self, x):
                return x - x.mean()
    """,
    "acme/gates.py": """
        class Threshold(nn.Module):
            def forward(self, x):
                return torch.where(x > x.mean(), x, torch.zeros_like(x)) + x.abs().max()

        class Shift(nn.Module):
            def __init__(self, level=0.25):
                super().__init__()
                self.level = level
                self.weight = nn.Parameter(torch.full([4], 3.0))

            def forward(self, x):
                return x * self.weight + self.level

        class Curve(nn.Module):
            def forward(self, x):
                return bend(x)

        def bend(x):
            return x.cos()
    """,
    "acme/maths.py": """
        def scale(x, factor=2.0):
            return x * factor

        def clip(x, high=6.0):
            return x.clamp(max=high)

        def blend(x, y, exact=False, *, share=0.5):
            if exact:
                x = x.double()
            return x * share + y

        def same(x: torch.Tensor):
            '''Only its docstring is new.'''
            return x + 1
    """,
}
