"""An oracle for Java stacks that is independent of weft: a call graph from the bytecode, as javap prints it.

An unknown method or call counts as wrong. The exception is code that the JVM generates at run time, which has no
class file: a lambda form or a reflection accessor may call any method, though its own callers are checked.
"""

import re
import subprocess
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from harness.tools import jdk_home, jdk_tool

MODULES = ("java.base", "jdk.compiler", "jdk.crypto.cryptoki", "jdk.crypto.ec")  # that the workloads run
INVOKE = "java/lang/invoke/"
LAMBDA = re.compile(r"(.+?)\$\$Lambda\b")
CALLS_ANYTHING = re.compile(
    r"java/lang/invoke/(LambdaForm\$[A-Za-z]+\d*([./+]|$)|BoundMethodHandle\$Species_)"
    r"|(sun|jdk/internal)/reflect/Generated\w+Accessor\d+$"
    r"|jdk/internal/foreign/abi/(Down|Up)callStub\b"
    r"|.+\$\$(StringConcat|TypeSwitch|InjectedInvoker)\b"
)
# Signature-polymorphic methods, which take whatever descriptor they are called with.
POLYMORPHIC = re.compile(
    r"java/lang/invoke/MethodHandle\.(invokeBasic|linkTo(Static|Special|Virtual|Interface|Native))$"
)
# What a lambda's class calls beside the lambda's body.
LAMBDA_PLUMBING = re.compile(r"java/lang/\w+\.(valueOf|\w+Value)$|java/lang/Object\.<init>$|java/lang/invoke/")
# Where native code enters Java: the JVM's stubs, or a marker that stands for them.
ENTRY = re.compile(r"call_stub$|upcall.?stub|\[", re.IGNORECASE)
# Upcalls: methods that the JVM itself calls, from a bytecode that does not invoke them.
CALLED_BY_JVM = re.compile(r".*\.(<clinit>|loadClass)$|java/lang/invoke/MethodHandleNatives\.|.*Exception\.<init>$")


class Call(NamedTuple):
    owner: str
    name: str
    descriptor: str
    through_interface: bool

    @property
    def is_by_handle(self):
        return self.owner in ("", f"{INVOKE}MethodHandle", f"{INVOKE}VarHandle")


@dataclass
class Method:
    is_native: bool
    calls: dict = field(default_factory=dict)  # by bci


@dataclass
class Class:
    is_interface: bool
    parent: str | None
    methods: dict = field(default_factory=dict)  # by name and descriptor


def is_generated(name):
    return bool(LAMBDA.match(name) or CALLS_ANYTHING.match(name))


def without_generics(text):
    text = text.replace(">.", ">$")  # as in Outer<K>.Inner
    while (shorter := re.sub(r"<[^<>]*>", "", text)) != text:
        text = shorter
    return text


def parse_classes(listing):
    classes, holder, declaration, method = {}, None, None, None
    for line in listing.splitlines():
        if match := re.match(r" +(\d+): invoke(\w+) .*// \w+ (?:#\d+:)?(?:(\S+)\.)?\"?([^\":]+)\"?:(\S+)", line):
            owner = "" if match[2] == "dynamic" else match[3] or holder
            owner = "java/lang/Object" if owner.startswith('"[') else owner
            method.calls[int(match[1])] = Call(owner, match[4], match[5], match[2] == "interface")
        elif line.startswith("    descriptor: "):
            method = Method(" native " in declaration)
            named = re.search(r"([\w.$]+)\(", declaration)
            name = "<clinit>" if not named else "<init>" if named[1].replace(".", "/") == holder else named[1]
            classes[holder].methods[name, line.split()[1]] = method
        elif re.match(r"  \S", line):
            declaration = line
        elif re.match(r"([a-z-]+ )*(class|interface) ", line):
            match = re.search(r"\b(class|interface) (\S+)(?: extends ([\w.$]+))?", without_generics(line))
            holder, is_interface = match[2].replace(".", "/"), match[1] == "interface"
            parent = match[3].replace(".", "/") if match[3] and not is_interface else None
            classes[holder] = Class(is_interface, parent)
    return classes


def java_pairs(stack):
    """Each Java frame but the outermost, with its nearest Java caller and the frames between the two."""
    places = [index for index, frame in enumerate(stack) if frame.is_java]
    for inner, outer in pairwise(places):
        yield stack[inner], stack[inner + 1 : outer], stack[outer]


class Calls:
    def __init__(self, jdk, classpath, stacks, home=None):
        """`home` is that of the JDK that ran, if it is another build than this machine's of that release."""
        self._jdk = jdk
        if jdk == 8:
            classpath = [*classpath, (home or jdk_home(8)) / "lib" / "tools.jar"]
        self._places = [["-cp", ":".join(map(str, classpath))]]
        if home and jdk == 8:
            self._places[0] += ["-bootclasspath", ":".join(map(str, home.glob("jre/lib/**/*.jar")))]
        elif home:  # what is read later replaces what this machine's build has
            self._places += [["--system", home, "--module", module] for module in MODULES]

        types = {frame.type for stack in stacks for frame in stack if frame.is_java}
        self.classes = parse_classes(self._javap({name for name in types if not is_generated(name)}, "-c", "-s"))
        hosts = {match[1] for name in types if (match := LAMBDA.match(name))}
        self._lambda_bodies = self._read_lambda_bodies(hosts)
        self._read_ancestors({(callee, caller) for stack in stacks for callee, _, caller in java_pairs(stack)})

    def _javap(self, types, *options):
        """A class that is not found is left out, so that its frames are wrong. Any other failure is raised."""
        listing = ""
        for place in self._places if types else ():
            command = [
                jdk_tool("javap", self._jdk),
                "-J-XX:TieredStopAtLevel=1",
                "-p",
                *options,
                *place,
                *sorted(types),
            ]
            result = subprocess.run(command, capture_output=True, text=True, errors="replace")
            errors = [line for line in result.stderr.splitlines() if not line.startswith("Warning:")]
            if result.returncode and not (errors and all(re.match(r"Error: +class not found", e) for e in errors)):
                raise RuntimeError(f"javap gave {result.returncode}:\n{result.stderr[-2000:]}{result.stdout[-500:]}")
            listing += result.stdout
        return listing

    def _read_lambda_bodies(self, hosts):
        """The methods that each class has a method handle for, as (class, name, descriptor)."""
        bodies = set()
        for line in self._javap(hosts, "-v").splitlines():
            if match := re.match(r"(?:[a-z-]+ )*(?:class|interface) ([\w.$]+)", line):
                host = match[1].replace(".", "/")
            elif match := re.search(r"= MethodHandle .*// +\w+ \S+\.\"?([^\":]+)\"?:(\S+)", line):
                bodies.add((host, match[1], match[2]))
        return bodies

    def _read_ancestors(self, pairs):
        names = set()
        for callee, caller in pairs:
            call = self._call_at(caller)
            if call and not (call.through_interface or call.is_by_handle or call.owner == callee.type):
                names |= {call.owner, callee.type}
        asked = set(self.classes)
        while unread := {name for each in names for name in self._lineage(each) if not is_generated(name)} - asked:
            self.classes |= parse_classes(self._javap(unread))
            asked |= unread

    def _lineage(self, name):
        while name:
            yield name
            name = self.classes[name].parent if name in self.classes else None
        yield "java/lang/Object"

    def _method(self, frame):
        holder = self.classes.get(frame.type)
        return holder and holder.methods.get((frame.name, frame.descriptor))

    def _call_at(self, frame):
        method = self._method(frame)
        return method and method.calls.get(frame.bci)

    def _can_answer(self, callee, call):
        """Whether one object can be an instance of both the call's declared class and the callee's class."""
        if call.through_interface or (callee.type in self.classes and self.classes[callee.type].is_interface):
            return True
        if is_generated(callee.type):
            return not LAMBDA.match(callee.type)  # which is called only through its interface
        return call.owner in self._lineage(callee.type) or callee.type in self._lineage(call.owner)

    def exists(self, frame):
        return is_generated(frame.type) or bool(POLYMORPHIC.match(frame.full_name) or self._method(frame))

    def stands_at_call(self, frame):
        return is_generated(frame.type) or bool(self._call_at(frame))

    def allows(self, caller, callee):
        """Whether `caller`, at its current bytecode, calls `callee` directly."""
        if match := LAMBDA.match(caller.type):
            is_body = (match[1], callee.name, callee.descriptor) in self._lambda_bodies
            return is_body or callee.type == caller.type or bool(LAMBDA_PLUMBING.match(callee.full_name))
        if is_generated(caller.type):
            return True
        if caller.full_name == "jdk/internal/vm/Continuation.enterSpecial":
            return callee.full_name == "jdk/internal/vm/Continuation.enter"
        call = self._call_at(caller)
        if not call:
            return False
        if call.is_by_handle and (callee.type.startswith(INVOKE) or call.name.startswith("linkTo")):
            return True
        return (call.name, call.descriptor) == (callee.name, callee.descriptor) and self._can_answer(callee, call)

    def _leads_to(self, caller, between, callee, shows_entries):
        if between:
            return not shows_entries or any(ENTRY.search(frame.name) for frame in between)
        if self.allows(caller, callee):
            return True
        method = self._method(caller)
        return not shows_entries and bool(method and (method.is_native or CALLED_BY_JVM.match(callee.full_name)))

    def hold_in(self, stack, shows_entries=True):
        """Whether the stack is possible: every Java frame's method exists, and its nearest Java caller is either at
        a call of that method or has left Java. Some profilers omit the native frames that show the latter."""
        return all(self.exists(frame) for frame in stack if frame.is_java) and all(
            self._leads_to(caller, between, callee, shows_entries) for callee, between, caller in java_pairs(stack)
        )
