"""Turns the prototypes in the toolkit's cusolverDn.h into the table of routine.h and into entry points.

A function's name gives its family, and its parameters' names give their roles. Functions of no family are written by
hand, or are unsupported.
"""

import argparse
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

FAMILIES = """potrf=Potrf potrs=Potrs potri=Potri trtri=Trtri lauum=Lauum getrf=Getrf getrs=Getrs sytrf=Sytrf
    sytrs=Sytrs geqrf=Geqrf orgqr=Orgqr ungqr=Orgqr ormqr=Ormqr unmqr=Ormqr gesv=Gesv gels=Gels syev=Syev syevd=Syev
    heevd=Syev syevdx=Syev heevdx=Syev syevj=Syev heevj=Syev sygvd=Syev hegvd=Syev sygvdx=Syev hegvdx=Syev sygvj=Syev
    hegvj=Syev geev=Geev gesvd=Gesvd gesvdj=Gesvdj gesvdp=Gesvdj gesvda=Gesvda gesvdr=Gesvdr"""
OBJECTS = """cusolverDnHandle_t=Handle cusolverDnParams_t=Params syevjInfo_t=SyevjInfo gesvdjInfo_t=GesvdjInfo
    cusolverDnIRSParams_t=IrsParams cusolverDnIRSInfos_t=IrsInfos"""
# The rest are by a parameter's name, in lower case.
ROLES = """uplo=Uplo trans=Trans side=Side diag=Diag jobz=Jobz jobu=JobU jobvl=JobU jobvt=JobV jobv=JobV jobvr=JobV
    range=Range itype=Problem econ=Economy m=M n=N k=K rank=K nrhs=Nrhs p=Oversampling niters=Iterations
    batchsize=Batch il=Il iu=Iu vl=Vl vu=Vu computetype=ComputeType"""
SIZES = "lwork=Work lwork_bytes=Work workspaceinbytesondevice=Work workspaceinbytesonhost=HostWork"
SLOTS = """a=A da=A aarray=A b=B db=B c=B dx=X ipiv=Pivots devipiv=Pivots dipiv=Pivots tau=Tau w=Values s=Values
    srand=Values u=U urand=U vl=U v=V vt=V vrand=V vr=V rwork=Rwork info=Info devinfo=Info infoarray=Info work=Work
    workspace=Work dworkspace=Work bufferondevice=Work bufferonhost=HostWork meig=Count meig64=Count iter=Count
    niters=Count r_nrmf=Residual err_sigma=Residual"""
TYPES = """float=CUDA_R_32F double=CUDA_R_64F cuComplex=CUDA_C_32F cuFloatComplex=CUDA_C_32F cuDoubleComplex=CUDA_C_64F
    int=CUDA_R_32I cusolver_int_t=CUDA_R_32I int64_t=CUDA_R_64I size_t=CUDA_R_64I"""
PRECISIONS = "S=CUDA_R_32F D=CUDA_R_64F C=CUDA_C_32F Z=CUDA_C_64F"
NO_TYPE = "blas::kNoType"


def table(text: str) -> dict[str, str]:
    return dict(pair.split("=") for pair in text.split())


@dataclass
class Parameter:
    declaration: str
    name: str

    @property
    def c_type(self) -> str:
        return str(re.findall(r"\w+", self.declaration.replace("const ", ""))[0])

    @property
    def depth(self) -> int:
        return self.declaration.count("*") + self.declaration.count("[")

    @property
    def is_number(self) -> bool:
        return self.depth == 0 and self.c_type in ("float", "double")

    def role_and_slot(self) -> tuple[str, str]:
        name = re.sub("^[dh]_", "", self.name.lower())
        if self.c_type in table(OBJECTS):
            return table(OBJECTS)[self.c_type], "A"
        if name in table(SIZES):
            return ("Pointer", table(SIZES)[name] + "Size") if self.depth else ("Size", table(SIZES)[name])
        if self.name in ("vl", "vu") and self.depth:
            return "Pointer", self.name.capitalize()
        if self.depth:
            return ("Pointer", "Table")[self.depth - 1], table(SLOTS)[name]
        for prefix, role in (("ld", "Ld"), ("stride", "Stride"), ("datatype", "Type")):
            if name.startswith(prefix):
                return role, table(SLOTS)[name.removeprefix(prefix)]
        return table(ROLES)[name], "A"

    def row(self) -> str:
        role, slot = self.role_and_slot()
        return f'{{"{self.name}", Role::k{role}, Slot::k{slot}, {table(TYPES).get(self.c_type, NO_TYPE)}}}'


@dataclass
class Routine:
    symbol: str
    family: str
    precision: str
    parameters: list[Parameter]


def read_routines(compiler: str, include: Path) -> list[Routine]:
    command = [compiler, "-E", "-P", "-x", "c++", f"-I{include}", str(include / "cusolverDn.h")]
    text = " ".join(subprocess.check_output(command, text=True).split())
    routines = []
    name = r"cusolverDn([A-Z]+)([a-z]+)(?:Strided)?(?:Batched)?(?:_bufferSize)?"
    for symbol, letters, stem, declarations in re.findall(rf"cusolverStatus_t ({name}) ?\(([^(){{}}]*)\);", text):
        if stem in table(FAMILIES):
            parameters = [Parameter(part.strip(), re.findall(r"\w+", part)[-1]) for part in declarations.split(",")]
            routines.append(Routine(symbol, table(FAMILIES)[stem], letters[0], parameters))
    return routines


def invoker(routine: Routine) -> str:
    if not any(parameter.is_number for parameter in routine.parameters):
        return "invoke_words"
    types = ", ".join(parameter.c_type if parameter.is_number else "Word" for parameter in routine.parameters)
    arguments = ", ".join(
        f"std::bit_cast<double>(w[{i}])" if parameter.is_number else f"w[{i}]"
        for i, parameter in enumerate(routine.parameters)
    )
    return f"[](void* f, const Words& w) {{ return ((cusolverStatus_t (*)({types}))f)({arguments}); }}"


def routine_table(routines: list[Routine]) -> list[str]:
    places = {routine.symbol: f"kRoutines + {index}" for index, routine in enumerate(routines)}
    lists: dict[str, str] = {}
    rows = []
    for routine in routines:
        columns = [
            f'"{routine.symbol}"',
            f"Family::k{routine.family}",
            table(PRECISIONS).get(routine.precision, NO_TYPE),
            str(routine.symbol.endswith("_bufferSize")).lower(),
            places.get(routine.symbol + "_bufferSize", "nullptr"),
            lists.setdefault(", ".join(p.row() for p in routine.parameters), f"kParameters{len(lists)}"),
            invoker(routine),
        ]
        rows.append(f"{{{', '.join(columns)}}},")
    return [
        "#include <bit>",
        '#include "blas/types.h"',
        '#include "solver/routine.h"',
        "namespace cuvet::solver {",
        *(f"constexpr Parameter {name}[] = {{{parameters}}};" for parameters, name in lists.items()),
        f"constinit const Routine kRoutines[{len(routines)}] = {{",
        *rows,
        "};",
        "std::span<const Routine> routines() { return kRoutines; }",
        "}",
    ]


def entry_point(index: int, routine: Routine) -> str:
    words = ", ".join(
        f"std::bit_cast<Word>((double){p.name})" if p.is_number else f"(Word){p.name}" for p in routine.parameters
    )
    declarations = ", ".join(parameter.declaration for parameter in routine.parameters)
    body = f"return enter(kRoutines[{index}], {{{words}}});"
    return f'[[gnu::visibility("default")]] cusolverStatus_t {routine.symbol}({declarations}) {{ {body} }}'


def entry_points(routines: list[Routine]) -> list[str]:
    head = [
        "#include <cusolverDn.h>",
        "#include <bit>",
        '#include "solver/routine.h"',
        "using namespace cuvet::solver;",
    ]
    return [*head, 'extern "C" {', *(entry_point(index, routine) for index, routine in enumerate(routines)), "}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("compiler")
    parser.add_argument("include", type=Path)
    parser.add_argument("output", type=Path)
    options = parser.parse_args()
    routines = read_routines(options.compiler, options.include)
    for writer in (routine_table, entry_points):
        (options.output / f"{writer.__name__}.cpp").write_text("\n".join(writer(routines)) + "\n")
    (options.output / "symbols.txt").write_text("".join(routine.symbol + "\n" for routine in routines))


if __name__ == "__main__":
    main()
