"""Records PyTorch's answers."""

import json

from . import ANSWERS, answer, programs

answers = {name: json.dumps(answer(program)) for name, program in programs().items()}
rounded = {
    name: json.loads(text, parse_float=lambda x: float(f"{float(x):.7g}")) for name, text in answers.items()
}
rows = [f"{json.dumps(name)}: {json.dumps(got, separators=(',', ':'))}" for name, got in rounded.items()]
ANSWERS.write_text("{\n" + ",\n".join(rows) + "\n}\n")
