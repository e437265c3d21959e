"""The routes of the page and of its API."""

import asyncio
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, FastAPI, Form, HTTPException, Request, UploadFile
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse, Response
from pydantic import TypeAdapter, ValidationError

from automed.api.predicting import Predictor
from automed.errors import AutomedError
from automed.report.page import LABELS_FILE
from automed.report.scans import SCANS_FILE
from automed.serve import messages
from automed.serve.guard import MOST_BYTES
from automed.serve.predicting import UploadPredictor
from automed.serve.reviewing import Review
from automed.serve.uploads import MOST_FILES
from automed.text.units import UNRECORDED

_FOR_RESEARCH = "For research only. This is no medical device: base no patient's care on it."
_PAGE = Path(__file__).with_name("page")
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_REPORT = ("report.html", SCANS_FILE)
_DETAILS = TypeAdapter(list[messages.Details])


def make_app(run: Path, predictor: Predictor, settings: Mapping[str, Any]) -> FastAPI:
    """The application of a run's folder, whose model is ready when this returns."""
    app = FastAPI(
        title="automed serve",
        version=version("automed"),
        description=_FOR_RESEARCH,
        docs_url=None,  # these two pages load scripts from the internet
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )

    @app.exception_handler(AutomedError)
    def refuse(request: Request, error: AutomedError) -> Response:
        return JSONResponse({"detail": str(error)}, 422)

    settings = dict(settings)
    images = settings.pop("data.images", None)  # which is for the review alone
    app.include_router(_prediction_routes(run, UploadPredictor(predictor, settings)), prefix="/api")
    review = partial(Review, run, predictor.model, images and Path(images))
    app.include_router(_review_routes(review), prefix="/api/review")
    app.include_router(_file_routes(run), include_in_schema=False)
    return app


def _prediction_routes(run: Path, service: UploadPredictor) -> APIRouter:
    """One thread runs the model, which keeps both its answers and its memory steady."""
    routes, worker = APIRouter(), ThreadPoolExecutor(1)
    jobs: dict[str, messages.Progress] = {}
    worker.submit(service.warm_up).result()

    @routes.get("/model")
    def describe_the_model() -> messages.About:
        """The model's inputs and outputs, and the limits on one request."""
        model = service.predictor.model
        return messages.About(
            name=run.resolve().name,
            task=model.target.task_name,
            classes=model.target.classes,
            rule=service.predictor.rule,
            synthetic=model.about["synthetic"],
            variables=[
                messages.Variable(
                    name=each.name,
                    unit=None if each.unit == UNRECORDED else each.unit,
                    categories=each.categories,
                )
                for each in model.variables
            ],
            views=model.about["views"],
            several_images=bool(model.about["views"] or model.about.get("cases")),
            needs_masks=model.preprocess.crop == "mask",
            pages=[name for name in _REPORT if (run / name).is_file()],
            most_files=MOST_FILES,
            most_bytes=MOST_BYTES,
        )

    @routes.post("/predict")
    async def predict(
        files: list[UploadFile],
        details: Annotated[
            str,
            Form(
                description='A JSON list such as [{"case": "a", "view": "", "variables": {"age": '
                '"61"}}], with an entry for each file or one for all.'
            ),
        ] = "[{}]",
        pictures: bool = True,
        job: str = "",
    ) -> messages.Predictions:
        """Answer for pictures, volumes, clips and ZIP archives. `job` names it for `progress`."""
        try:
            per_file = _DETAILS.validate_json(details)
        except ValidationError as error:
            raise AutomedError(f"details cannot be read: {error.errors()[0]['msg']}.") from None
        if len(per_file) not in (1, len(files)):
            raise AutomedError("Give details one entry for each file, or one for all.")
        per_file = per_file * (len(files) // len(per_file))
        named = [(each.filename or "", each.file) for each in files]

        def advance(done: int, total: int) -> None:
            jobs[job] = messages.Progress(done=done, total=total)

        def work() -> messages.Predictions:
            try:
                return service.answer(named, per_file, pictures=pictures, advance=advance)
            finally:
                jobs.pop(job, None)

        return await asyncio.wrap_future(worker.submit(work))

    @routes.get("/progress")
    async def progress(job: str) -> messages.Progress:
        """How many cases of a request to `predict` are done."""
        return jobs.get(job, messages.Progress())

    return routes


def _review_routes(opened: Callable[[], Review]) -> APIRouter:
    routes, review = APIRouter(), cache(opened)

    def place_of(number: int) -> int:
        if not 1 <= number <= len(review().cases):
            raise HTTPException(404, f"The review has the cases 1 to {len(review().cases)}.")
        return number - 1

    @routes.get("")
    def list_the_answers() -> messages.ReviewState:
        """The last decision on each case."""
        return review().state()

    @routes.get("/manifest.csv", response_class=Response)
    def export_the_manifest() -> Response:
        """The run's manifest with the answers in it, to train on again."""
        saved_as = {"Content-Disposition": 'attachment; filename="corrected_manifest.csv"'}
        return Response(review().corrected_manifest(), media_type="text/csv", headers=saved_as)

    @routes.get("/{number}")
    def show_a_case(number: int) -> messages.ReviewCase:
        """A case's label. Cases count from 1, from the most doubted."""
        return review().show(place_of(number))

    @routes.get("/{number}/pictures")
    def show_its_pictures(number: int) -> messages.Pictures:
        """A case's images and its own masks, with nothing of the model's."""
        return review().view(place_of(number))

    @routes.put("/{number}")
    def answer_a_case(number: int, answer: messages.Answer) -> messages.ReviewCase:
        """Keep, change or exclude it. The answer is on the disk before this replies."""
        review().answer(place_of(number), answer)
        return show_a_case(number)

    return routes


def _file_routes(run: Path) -> APIRouter:
    """Each file that may be asked for is listed beforehand, so no path is built from a request."""
    routes, page = APIRouter(), {file.name: file for file in _PAGE.iterdir()}
    wanted = (*_REPORT, LABELS_FILE, "figures/*", "tables/*")
    own = {
        file.relative_to(run).as_posix(): file
        for pattern in wanted
        for file in run.glob(pattern)
        if file.is_file() and file.resolve().is_relative_to(run.resolve())
    }

    def sent(file: Path | None) -> Response:
        if file is None:
            raise HTTPException(404, "There is no such file.")
        if file.suffix != ".html":
            return FileResponse(file, media_type=_TYPES.get(file.suffix))
        notice = f'<body>\n<p class="synthetic notice" role="note">{_FOR_RESEARCH}</p>'
        return HTMLResponse(file.read_text("utf-8").replace("<body>", notice, 1))

    @routes.get("/run/{name:path}")
    def of_the_run(name: str) -> Response:
        return sent(own.get(name))

    @routes.get("/")
    @routes.get("/{name}")
    def of_the_page(name: str = "index.html") -> Response:
        return sent(page.get(name))

    return routes
