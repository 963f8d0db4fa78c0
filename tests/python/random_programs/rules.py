"""The lines that programs are made of. `blanks.py` says what fills each blank.

A line that ends in `# own` is one where PyTorch refuses, leaves the result open, or differs as documented.
"""

from typing import NamedTuple


class Rule(NamedTuple):
    template: str
    is_portable: bool
    writes: bool = False
    fills: bool = False  # It writes one value, so its destination may name an element twice.
    jumps: bool = False  # A small change in an operand can change the result or its gradient by much.
    rounds: bool = False  # Implementations may round it differently.
    sums: bool = False  # Exact if its operands are small multiples of an eighth.
    blends: bool = False  # It sums terms that were rounded.


def rules(text, **traits):
    lines = [line.strip() for line in text.strip().splitlines()]
    return [
        Rule(template, not line.endswith("# own"), **traits)
        for line in lines
        for template in line.removesuffix("  # own").split(" ;; ")
    ]


VIEWS = rules("""
    {x}[{at}{slice}] ;; {x}[{at}{slice}] ;; {x}[{slice}, ..., {slice}] ;; {x}[{at}{position}]
    {x}[{at}None] ;; {x}.unsqueeze(-1) ;; {x}.squeeze({d}) ;; {x}.select({d}, {position})
    {x}.narrow({d}, {size} // 2, {size} - {size} // 2) ;; {x}.transpose({d}, {e}) ;; {x}.permute({order})
    {x}.movedim({d}, -1) ;; {x}.expand({count}, *{x}.shape) ;; {x}.expand_as({y})
    {x}.unsqueeze({d}).expand(*{x}.shape[:{d}], {count}, *{x}.shape[{d}:])
    {x}.reshape(-1) ;; {x}.view(-1) ;; {x}.flatten({d}) ;; {x}.flatten(0, {d}) ;; {x}.reshape({x}.shape[::-1])
    {x}.reshape({size}, -1) ;; {x}.reshape(1, {x}.numel(), 1) ;; {x}.view({x}.shape) ;; {x}.contiguous()
    {x}[{at}:{size} // 2 * 2].unflatten({d}, ({size} // 2, 2)) ;; {x}.diagonal({shift}, {d}, {e})
    {x}.unfold({d}, min({size}, 2), {step}) ;; {x}.detach() ;; {x}.data
    {x}.split(2, {d})[-1] ;; {x}.chunk(2, {d})[0] ;; {x}.unbind({d})[{position}]  # own
    {x}.split([{size} // 2, {size} - {size} // 2], {d})[1]  # own
    {x}.split(2, {d})[-1].clone() ;; {x}.chunk(3, {d})[0].clone()
    {x}.as_strided(({x}.numel() // 3, 2), ({step}, 1)) ;; {x}.as_strided(({x}.numel() // 2,), (2,), 0)  # own
    {x}.clone().as_strided(({x}.numel() // 3, 2), ({step}, 1))
    {x}[...].unsqueeze_({d}) ;; {x}.int().view(torch.int16) ;; torch.from_numpy({x}.detach().numpy())  # own
""")

ELEMENTWISE = [
    *rules("""
        {x} + {y} ;; {x} - {y} ;; {x} * {y} ;; {x} + {n} ;; {n} - {x} ;; {x} * {n} ;; -{x} ;; {x}.square()
        {x} + {y} * {z} ;; torch.where({mask}, {x}, {y}) ;; torch.where({mask}, {n}, {x}) ;; {x}.clone()
        {x}.masked_fill({mask}, {n}) ;; {x}.to({dtype}) ;; {x}.float() ;; {x}.type_as({y}) ;; {x} / 4
        {x} + {size} ;; {x} * 1 ;; {x} + 0 ;; {x} - {x} ;; {x} * 0 ;; torch.full_like({x}, {n})
        torch.zeros_like({x}) ;; torch.arange({size}) ;; {x}.new_ones({x}.shape[{d}:])
    """),
    *rules(
        """
        {x} / {y} ;; {x}.div({y}, rounding_mode="floor") ;; {x} % {y} ;; {x}.detach() // {n}
        {x} % {n} ;; {x}.fmod({n}) ;; {x}.sign()
        {x}.data.div({y}.data, rounding_mode="trunc") ;; {x}.reciprocal() ;; {x}.abs() ;; {x}.relu()
        {x}.floor() ;; {x}.ceil() ;; {x}.round() ;; {x}.trunc() ;; {x}.frac() ;; {x}.clamp(-1, {n})
        {x}.clamp(min={y}) ;; torch.maximum({x}, {y}) ;; torch.minimum({x}, {y}) ;; {x}.nan_to_num(1, 2, -2)
        {x} < {y} ;; {x} == {y} ;; {x} >= {n} ;; {x} != {x} ;; {x}.isnan() ;; {x}.isinf() ;; {x} & {y}
        {x} | {y} ;; {x} ^ {y} ;; ~{x} ;; {x} << {step} ;; {x} >> {step} ;; torch.logical_xor({x}, {y})
        {x}.masked_fill({mask}, -inf) ;; {x}.to({dtype}).to({x}.dtype) ;; {x} * 100 ;; {x} ** 2
        {x} + torch.randint(5, {x}.shape) ;; torch.rand({x}.shape) < 0.5
        {x} * 1e30 ;; {x} * 2**31 ;; F.dropout({x}, 0.5) ;; {x} // {y} ;; {mask}.nonzero()  # own
        """,
        jumps=True,
    ),
    *rules(
        """
        {x}.sin() ;; {x}.cos() ;; {x}.tanh() ;; {x}.sigmoid() ;; {x}.erf() ;; F.silu({x})
        F.gelu({x}) ;; torch.add({x}, {y}, alpha={n})  # own
        F.softplus({x}) ;; torch.add({x}, {y}, alpha=k) ;; torch.lerp({x}, {y}, {n})
        torch.addcmul({x}, {y}, {z}, value={n}) ;; {x} * 0.1 + {y} ;; {x} / 3
        """,
        rounds=True,
    ),
    *rules(
        """
        {x}.exp() ;; {x}.log() ;; {x}.log1p() ;; {x}.expm1() ;; {x}.sqrt() ;; {x}.rsqrt() ;; {x} ** {n}
        {x} ** {y} ;; {x} / {n} ;; {n} / {x} ;; torch.atan2({x}.float(), {y}.float())
        """,
        rounds=True,
        jumps=True,
    ),
]

REDUCTIONS = [
    *rules(
        """
        {x}.sum() ;; {x}.sum({d}, keepdim={flag}) ;; {x}.sum(({d}, {e}), keepdim={flag}) ;; {x}.cumsum({d})
        {x} - {x}.sum({d}, keepdim=True) ;; ({x} * {y}).sum(-1) ;; {x} @ {x}.transpose(-1, -2)
        {x} @ {right} ;; {x} @ {right} ;; F.linear({x}, {right}.t(), {right}.sum(0))
        torch.einsum("...i,...i->...", {x}, {y}).contiguous() ;; {x}.index_add({d}, {index}, {rows})
        {x}.scatter_add({d}, {indices}, {like}) ;; {x}.index_put(({first_index},), {one}, accumulate=True)
        """,
        sums=True,
    ),
    *rules(
        """
        {x}.amax({d}, keepdim={flag}) ;; {x}.amin(({d}, {e})) ;; {x}.max() ;; {x}.max({d}).values
        {x}.min({d}, keepdim={flag}).indices ;; {x}.argmax({d}) ;; {x}.argmin() ;; {x}.any({d}) ;; {x}.all()
        {x}.count_nonzero({d}) ;; {x} - {x}.amax({d}, keepdim=True) ;; {x}.cummax({d}).values
        {x}.sort(dim={d}, stable=True).values.contiguous() ;; {x}.argsort(dim={d}, stable=True).contiguous()
        {x}.clone().median({d}).values ;; {x}.kthvalue(1, {d}).values.detach() ;; {x}.detach().long().unique()
        {x}.median({d}).values  # own
        {x}.scatter_reduce({d}, {indices}, {like}, "amax").detach().contiguous()
        {x}.topk(min({size}, 2), {d}).indices  # own
        """,
        jumps=True,
    ),
    *rules(
        """
        {x}.mean({d}, keepdim={flag}) ;; {x}.mean() ;; {x}.softmax({d}) ;; {x}.log_softmax({d})
        {x}.logsumexp({d}) ;; {x}.var({d}, keepdim={flag}, correction=0)
        F.scaled_dot_product_attention({x}, {x}, {like})
        F.scaled_dot_product_attention({x}, {x}, {like}, is_causal=True)  # own
        F.avg_pool1d({x}, 2, 1, 1) ;; F.conv1d({x}, {x}[..., :2], padding=1)  # own
        """,
        blends=True,
    ),
    *rules(
        """
        {x}[{at}:4].prod({d}) ;; {x}.std({d}) ;; {x}.norm(dim={d})
        F.layer_norm({x}, {x}.shape[-1:], eps=0.5) ;; F.cross_entropy({x}, {x}.argmin(1))
        """,
        blends=True,
        jumps=True,
    ),
]

MOVES = rules("""
    {x}[{at}{index}] ;; {x}[{at}{index}[:, None]] ;; {x}[{first_index}, ..., {first_index} * 0]
    {x}[{leading_mask}] ;; {x}[{at}{line_mask}] ;; {mask}.nonzero().contiguous()
    {x}.index_select({d}, {index})
    {x}.gather({d}, {indices}) ;; F.embedding({first_index}, {x}) ;; {x}.index_fill({d}, {index}, {n})
    {x}.scatter({d}, {indices}, {n}) ;; {x}.flip({d}) ;; {x}.roll({shift}, {d}) ;; {x}.tril({shift})
    {x}.scatter({d}, {indices}, {like}) ;; {x}.index_copy({d}, {index}, {rows})  # own
    torch.cat([{x}, {like}], {d}).contiguous() ;; torch.stack([{x}, {like}], {d}).contiguous()
    torch.cat([{x}[{at}{slice}], {x}, {rows}], {d}).contiguous() ;; {x}.repeat_interleave(2, {d})
    {x} + {one}.item() ;; {x}[{at}{one}.long() % max({size}, 1)] ;; {x}.masked_select({mask})
    {x}.masked_scatter({mask}.expand_as({x}), {like}).contiguous() ;; {x}.take({first_index})
    {x}.slice_scatter({like}[{at}1:], {d}, 1).contiguous() ;; {x}.diag_embed()  # own
    {x}.repeat(2, *[1] * {x}.dim()) ;; F.pad({x}, ({step}, {shift}), value=1)
""")

WRITES = [
    *rules(
        """
        {x}.add_({source}) ;; {x}.sub_({source}) ;; {x}.mul_({source}) ;; {x}.copy_({source}) ;; {x}.neg_()
        {x}.add_({n}) ;; {x}.mul_({n}) ;; {x}.masked_fill_({mask}, {n})
        {x}[{at}{slice}] = {n} ;; {x}[{at}{slice}] *= 2 ;; {x}[{at}{position}] += {one} ;; {x}.add_({x})
        {x}[{at}{slice}] = {one} ;; {x}[{leading_mask}] = {n} ;; {x}[{leading_mask}] *= 2
        {x}[{at}{index}] = {n} ;; {x}[{at}{index}] += 1 ;; {x}.scatter_({d}, {indices}, {n})
        {x}.copy_({x}.flip({d})) ;; {x}[{at}1:] = {x}[{at}:-1].clone() ;; {x}.data.mul_(2).add_(1)  # own
        {x}.transpose_({d}, {e}) ;; {x}.data = {like}.detach().clone() ;; {x}.detach().add_({one})  # own
        {x}[{at}1:] += {x}[{at}:-1] ;; {x}[{at}:-1] = {x}[{at}1:] ;; {x}.add_({x}.transpose({d}, {e}))  # own
        {x}[{at}{index}] = {rows} ;; {x}.scatter_({d}, {indices}, {like}) ;; {x}.sub_({x}[{at}:1])  # own
        {x}[{at}1:] = {x}[{at}:-1].clone() ;; torch.add({like}, {source}, out={x}) ;; {x}.tril_()
        """,
        writes=True,
    ),
    *rules(
        "{x}.relu_() ;; {x}.clamp_(-1, {n}) ;; {x}.div_({source}) ;; {x}.random_(4)", writes=True, jumps=True
    ),
    *rules("{x}.fill_({n}) ;; {x}.zero_() ;; {x}[...] = {n}", writes=True, fills=True),
    *rules("{x}.tanh_() ;; {x}.sigmoid_() ;; {x}.lerp_({source}, {n})", writes=True, rounds=True),
    *rules(
        """
        {x}.index_add_({d}, {index}.clone(), {rows}) ;; {x}.scatter_add_({d}, {indices}, {like}.clone())
        {x}.sub_({x}.sum({d}, keepdim=True))
        """,
        writes=True,
        sums=True,
    ),
]

GRADIENTS = rules(
    """
    grad({result}, {leaf}) ;; grad({result}, {leaf}, create_graph=True)  # own
    dense(grad({result}, {leaf}))
    dense(grad(grad({result}, {leaf}, create_graph=True) * {leaf}, {leaf}))
    ({result}.sum().backward(retain_graph=True), {leaf}.grad.clone())[1]
    """,
    blends=True,
)
