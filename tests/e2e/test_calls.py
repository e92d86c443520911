"""The judge of Java stacks accepts true ones, and refuses each kind of wrong one."""

import pytest

from harness.calls import Calls
from harness.recording import Frame, Stack
from harness.stacks import stack_classes


def java(name, descriptor="(J)J", bci=0):
    holder, method = name.rsplit(".", 1)
    return Frame(holder, method, descriptor, 0, bci, "Interpreted")


def native(name):
    return Frame("libjvm.so", name, "()L;", 0, 0, "Native")


def stack(*outermost_first):
    return Stack(reversed(outermost_first))


ONE, TWO, FOUR = java("Chains.apartOne", bci=1), java("Chains.apartTwo", bci=1), java("Chains.apartFour")
CALLS_EDGE = java("Chains.apartDispatch", bci=31)
CALLS_SQRT, CALLS_UPDATE = java("Chains.slowInner", bci=7), java("Chains.apartIntrinsics", bci=13)
CALLS_LAMBDA = java("Chains.apartOracle", bci=8)
LAMBDA, BODY = java("Chains$$Lambda$1.0x1f00.applyAsLong", bci=1), java("Chains.lambda$apartOracle$0")
CALLS_HANDLE = java("Chains.apartHandles", bci=13)
FORM = java("java/lang/invoke/LambdaForm$MH.0x1f00.invokeExact_MT")
CALL_BACK, CALLED_BACK = java("Chains.callBack", "()J"), java("Chains.calledBack", "()J")

RIGHT = {
    "static calls": stack(ONE, TWO, java("Chains.inlinedThree", bci=1), FOUR),
    "another class's method": stack(CALLS_SQRT, java("java/lang/Math.sqrt", "(D)D")),
    "one of several overloads": stack(CALLS_UPDATE, java("java/security/MessageDigest.update", "([B)V")),
    "an override": stack(CALLS_EDGE, java("Chains$B.edge")),
    "a lambda": stack(CALLS_LAMBDA, LAMBDA, BODY),
    "a method handle": stack(CALLS_HANDLE, FORM, FOUR),
    "a call from native code": stack(CALL_BACK, native("Java_Chains_callBack"), native("call_stub"), CALLED_BACK),
}
WRONG = {
    "a frame is missing": stack(ONE, java("Chains.inlinedThree")),
    "a frame is doubled": stack(ONE, ONE, TWO),
    "two frames are swapped": stack(TWO, ONE),
    "the caller stands at no call": stack(ONE._replace(bci=0), TWO),
    "the caller's class does not exist": stack(java("Nowhere.apartOne", bci=1), TWO),
    "the caller's method does not exist": stack(java("Chains.nothing", bci=1), TWO),
    "the caller's descriptor is another": stack(ONE._replace(descriptor="(I)I"), TWO),
    "the only frame does not exist": stack(java("Chains.nothing")),
    "the callee is an overload": stack(CALLS_UPDATE, java("java/security/MessageDigest.update", "(B)V")),
    "the callee is a namesake in another class": stack(CALLS_SQRT, java("java/lang/StrictMath.sqrt", "(D)D")),
    "a lambda's class is missing": stack(CALLS_LAMBDA, BODY),
    "a lambda calls what is no lambda's body": stack(CALLS_LAMBDA, LAMBDA, FOUR),
    "a lambda form is missing": stack(CALLS_HANDLE, FOUR),
    "a lambda form is called without a handle": stack(ONE, FORM, FOUR),
    "native frames are missing": stack(CALL_BACK, CALLED_BACK),
    "a stray native frame hides a gap": stack(ONE, native("memcpy"), FOUR),
}


@pytest.fixture(scope="module")
def calls():
    return Calls(17, [stack_classes()], [*RIGHT.values(), *WRONG.values()])


def test_true_stacks_are_accepted(calls):
    assert [name for name, each in RIGHT.items() if not calls.hold_in(each)] == []


def test_wrong_stacks_are_refused(calls):
    assert [name for name, each in WRONG.items() if calls.hold_in(each)] == []


def test_a_profiler_that_leaves_out_native_frames_is_forgiven_only_that(calls):
    forgiven = {name for name, each in WRONG.items() if calls.hold_in(each, shows_entries=False)}
    assert forgiven == {"native frames are missing", "a stray native frame hides a gap"}


def test_a_failure_of_javap_is_raised(tmp_path):
    (tmp_path / "Chains.class").write_bytes((stack_classes() / "Chains.class").read_bytes()[:200])
    with pytest.raises(RuntimeError, match="javap gave"):
        Calls(17, [tmp_path], [stack(ONE, TWO)])
