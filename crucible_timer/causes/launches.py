"""Causes within a launch that both sides make. Each keeps quiet about another's consequences."""

from collections import Counter
from collections.abc import Container, Iterator

from crucible_timer.causes.differences import Differences, LaunchPair
from crucible_timer.causes.steps import cause_at
from crucible_timer.model.amounts import SMALLEST
from crucible_timer.model.record import DATA_TYPE, Argument, StepKind
from crucible_timer.model.verdicts import Cause
from crucible_timer.phrases import counted, format_bytes, format_seconds, some_of

_RESHAPED_CODE = 1.25  # a change of length that is more than new constants bring
_SLIGHT_SPILL_BYTES = 64  # any rewrite may bring or end so small a one
_FEWEST_SMS = 20  # of a GPU
_MOST_OF_THE_CHANGE = 0.5
_TENSOR_CORES = "tensor-core instructions"


def more_input(differences: Differences) -> Iterator[Cause]:
    for pair in differences.launches:
        if resized := _resized(pair):
            old, new = max(resized, key=lambda both: abs(both[1].block_bytes - both[0].block_bytes))
            sizes = f"{format_bytes(new.block_bytes)}, not {format_bytes(old.block_bytes)}"
            yield cause_at(
                "input", f"{pair.step.name} is given a tensor of {sizes}", pair.step, pair.added_s
            )


def spills(differences: Differences) -> Iterator[Cause]:
    for old, new, step, added_s in differences.launches:
        if old.local_bytes != new.local_bytes:
            verb = "spills to" if new.local_bytes > old.local_bytes else "spills less to"
            sizes = f"{old.local_bytes:,} → {new.local_bytes:,} bytes a thread"
            yield cause_at("spills", f"{step.name} {verb} local memory: {sizes}", step, added_s)


def arguments(differences: Differences) -> Iterator[Cause]:
    for pair in differences.launches:
        if changes := _argument_changes(pair):
            yield cause_at(
                "argument", f"{pair.step.name}: {some_of(changes)}", pair.step, pair.added_s
            )


def shape(differences: Differences) -> Iterator[Cause]:
    for pair in differences.launches:
        if changes := _shape_changes(pair):
            text = f"{pair.step.name} is launched with {'; '.join(changes)}{_constants(pair)}"
            yield cause_at("shape", text, pair.step, pair.added_s)


def registers(differences: Differences) -> Iterator[Cause]:
    for pair in differences.launches:
        old, new, step, added_s = pair
        if _is_limited_by_registers(pair):
            text = (
                f"{step.name} uses {new.registers} registers a thread, not {old.registers}, so "
                f"{counted(new.blocks_per_sm, 'block')} can be on an SM and not {old.blocks_per_sm}"
            )
            yield cause_at("registers", text, step, added_s)


def rewrites(differences: Differences) -> Iterator[Cause]:
    """Kernels that were rewritten. They differ in all else too, so this cause leads."""
    return (_new_code(pair) for pair in differences.launches if _is_rewritten(pair))


def code(differences: Differences) -> Iterator[Cause]:
    for pair in differences.launches:
        old, new = pair.old, pair.new
        follows = _resized(pair) or _shape_changes(pair) or _argument_changes(pair)
        is_said = old.local_bytes != new.local_bytes or _is_limited_by_registers(pair)
        if _has_new_code(pair) and not (follows or is_said or _is_rewritten(pair)):
            yield _new_code(pair)


def code_of(kernels: Container[str], differences: Differences) -> Iterator[Cause]:
    for pair in differences.launches:
        if pair.step.name in kernels and _has_new_code(pair):
            yield _new_code(pair)


def _has_new_code(pair: LaunchPair) -> bool:
    return bool(pair.old.code and pair.new.code) and pair.old.code != pair.new.code


def _new_code(pair: LaunchPair) -> Cause:
    old, new, step, added_s = pair
    counts = _mix_changes(pair)
    if old.instructions != new.instructions:
        counts.insert(0, f"{old.instructions:,} → {new.instructions:,} instructions")
    text = ": ".join(filter(None, [f"the machine code of {step.name} changed", ", ".join(counts)]))
    text += _constants(pair)
    if added := _added_constants(pair):
        text += f"; it now takes {some_of(added)}"
    return cause_at("code", text, step, added_s)


def _resized(pair: LaunchPair) -> list[tuple[Argument, Argument]]:
    """Only where the launch grew too: a view may lie in a larger block and be no larger."""
    changed = pair.changed_arguments()
    does_more = pair.old.blocks != pair.new.blocks or any(new.value for _, new in changed)
    return [
        (old, new)
        for old, new in changed
        if does_more
        and old.block_bytes
        and new.block_bytes
        and abs(new.block_bytes / old.block_bytes - 1) > 0.02
    ]


def _argument_changes(pair: LaunchPair) -> list[str]:
    changes = []
    for old, new in () if _resized(pair) else pair.changed_arguments():
        if new.value is not None and old.value is not None and not new.is_constant:
            changes.append(f"{new.name} went from {old.value} to {new.value}")
        elif old.alignment != new.alignment and min(old.alignment, new.alignment) in range(1, 16):
            changes.append(f"{new.name} is aligned to {new.alignment} bytes, not {old.alignment}")
    # A number that only follows a new block size, such as a count of tiles, is no cause.
    return [] if _constants(pair) and _shape_changes(pair) else list(dict.fromkeys(changes))


def _shape_changes(pair: LaunchPair) -> list[str]:
    old, new = pair.old, pair.new
    has_new_numbers = any(b.value and not b.is_constant for _, b in pair.changed_arguments())
    grid_follows = (has_new_numbers or _resized(pair)) and not _constants(pair)
    changes = []
    if old.threads != new.threads:
        changes.append(f"{new.threads:,} threads a block, not {old.threads:,}")
    if old.blocks != new.blocks and not grid_follows:
        changes.append(f"{counted(new.blocks, 'block')}, not {old.blocks:,}")
    if old.attributes is not None and new.attributes is not None:
        changes += [one for one in new.attributes if one not in old.attributes]
        changes += [f"no more {one}" for one in old.attributes if one not in new.attributes]
    is_large = abs(new.shared_bytes - old.shared_bytes) >= 4096
    if is_large and not (_resized(pair) or _changes_tensor_cores(pair)):
        before, after = format_bytes(old.shared_bytes), format_bytes(new.shared_bytes)
        changes.append(f"{after} of shared memory, not {before}")
    return changes


def _is_limited_by_registers(pair: LaunchPair) -> bool:
    """Fewer blocks fit at the slower side, and that is the only large change."""
    old, new = pair.old, pair.new
    lengths = sorted((old.instructions, new.instructions))
    is_all = old.local_bytes == new.local_bytes and lengths[1] <= _RESHAPED_CODE * lengths[0]
    more_fit = new.blocks_per_sm - old.blocks_per_sm
    moved = (new.registers - old.registers) * more_fit < 0 and pair.added_s * more_fit <= 0
    moved &= new.blocks > _FEWEST_SMS * min(old.blocks_per_sm, new.blocks_per_sm)  # or all fit
    return moved and is_all and not (_shape_changes(pair) or _resized(pair) or _is_rewritten(pair))


def _is_rewritten(pair: LaunchPair) -> bool:
    old, new = pair.old, pair.new
    spills_alike = abs(new.local_bytes - old.local_bytes) <= _SLIGHT_SPILL_BYTES
    is_retyped = any(one.name == DATA_TYPE for one, _ in pair.changed_arguments())
    is_switched = is_retyped or bool(_added_constants(pair))
    has_new_switch = is_switched and old.code != new.code and spills_alike
    return _changes_tensor_cores(pair) or (has_new_switch and not _resized(pair))


def _added_constants(pair: LaunchPair) -> list[str]:
    known = {argument.name for argument in pair.old.arguments}
    return [
        f"{one.name}={one.value}"
        for one in pair.new.arguments
        if one.is_constant and one.name not in known
    ]


def _changes_tensor_cores(pair: LaunchPair) -> bool:
    old, new = pair.old.mix, pair.new.mix
    return bool(old and new) and bool(old[_TENSOR_CORES]) != bool(new[_TENSOR_CORES])


def _mix_changes(pair: LaunchPair) -> list[str]:
    """The kinds of instruction that came, went, doubled or halved."""
    old, new = pair.old.mix, pair.new.mix
    return [
        f"{old[kind]:,} → {count:,} {kind}" if count else f"no more {kind}"
        for kind, count in new.items()
        if kind in old and max(count, old[kind]) >= max(2 * min(count, old[kind]), 1)
    ][:2]


def _constants(pair: LaunchPair) -> str:
    changed = [(old, new) for old, new in pair.changed_arguments() if new.is_constant]
    said = [f"{new.name} went from {old.value} to {new.value}" for old, new in changed]
    return f"; {some_of(said)}" if said else ""


def other_data(differences: Differences) -> Iterator[Cause]:
    """Launches that are given other data.

    Ask only where nothing else differs, since any earlier difference would bring this one.
    """
    for pair in differences.launches:
        if any(old.checksum != new.checksum for old, new in pair.changed_arguments()):
            text = f"{pair.step.name} is the same code, but is given other data"
            yield cause_at("input", text, pair.step, pair.added_s)
        elif pair.old.packed != pair.new.packed:
            text = f"{pair.step.name} is given a struct with other bytes, which may be only padding"
            yield cause_at("argument", text, pair.step, pair.added_s)


def unread_code(differences: Differences, added_s: float) -> Iterator[Cause]:
    """The kernel that took most of the change, where its code or its arguments were not seen."""
    before, after, steps = Counter[str](), Counter[str](), {}
    for old, new in differences.shared:
        kernel = new.step.kernel
        is_read = kernel and kernel.code and not kernel.is_in_graph
        if new.step.kind is StepKind.LAUNCH and not is_read:
            before[old.step.name] += old.seconds  # type: ignore[assignment]
            after[new.step.name] += new.seconds  # type: ignore[assignment]
            steps[new.step.name] = new.step
    for name, step in steps.items() if len(differences.shared) > 1 else ():
        own_s = after[name] - before[name]
        if abs(added_s) > SMALLEST and own_s / added_s > _MOST_OF_THE_CHANGE:
            times = f"{format_seconds(after[name])}, not {format_seconds(before[name])}"
            yield cause_at("kernels", f"{name} takes {times}", step, own_s)
