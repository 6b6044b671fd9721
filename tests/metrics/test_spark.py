"""Compare reports from a local Spark session with pandas and with Spark's evaluators."""

import importlib.util
import os
import shutil
import sys

import numpy as np
import pandas as pd
import pytest

from honest_tuning import InputError, binary_report
from honest_tuning.data.files import read_table
from tests.support.dependencies import require_dependency
from tests.support.exports import EXPORT_FORMATS, SimulatedPredictions

pytestmark = pytest.mark.filterwarnings("ignore:PySpark does not yet fully support pandas")
METRIC_FIELDS = ("rows", "left_out", "tp", "fp", "tn", "fn", "roc_auc", "pr_auc", "ks", "ks_grid")


def get_metrics(report):
    return {name: getattr(report, name) for name in METRIC_FIELDS}


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    require_dependency(
        importlib.util.find_spec("pyspark"), "pyspark is not installed; see the extra `spark`"
    )
    require_dependency(shutil.which("java") or os.environ.get("JAVA_HOME"), "Spark needs Java")
    from pyspark.sql import SparkSession

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        monkeypatch.setenv("PYSPARK_PYTHON", sys.executable)
        spark_config = {
            "spark.driver.host": "127.0.0.1",
            # JIT compilation and code generation cost more than they save in a short session.
            "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xmn256m",
            "spark.sql.codegen.wholeStage": "false",
            "spark.sql.codegen.factoryMode": "NO_CODEGEN",
            "spark.sql.adaptive.enabled": "false",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.sql.shuffle.partitions": "2",
            "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        }
        with (
            SparkSession.builder.master("local[2]")
            .config(map=spark_config)
            .getOrCreate() as session
        ):
            yield session


@pytest.fixture(scope="module")
def pandas_frame():
    rng = np.random.default_rng(0)
    label = rng.integers(0, 2, 400)
    score = np.clip(rng.normal(0.35 + 0.3 * label, 0.3), 0, 1).round(2)
    return pd.DataFrame({"label": label, "score": score, "prediction": (score > 0.4) * 1.0})


@pytest.fixture(scope="module")
def spark_frame(spark, pandas_frame):
    """`pandas_frame` in Spark ML's output format, with sparse vectors for probabilities of 0."""
    from pyspark.ml.linalg import Vectors

    sparse = {0: Vectors.sparse(2, [0], [1]), 1: Vectors.sparse(2, [1], [1])}
    rows = [
        (label, sparse.get(score, Vectors.dense(1 - score, score)), prediction)
        for label, score, prediction in pandas_frame.itertuples(index=False)
    ]
    return spark.createDataFrame(rows, ["label", "probability", "prediction"]).cache()


def test_identical_repeats_give_single_repeat_intervals(spark, pandas_frame):
    stacked = spark.createDataFrame(
        pd.concat([pandas_frame.assign(row=range(len(pandas_frame)))] * 3)
    )
    actual, expected = (
        binary_report(data=data, intervals=True) for data in (stacked, pandas_frame)
    )
    assert actual.intervals["roc_auc"] == pytest.approx(expected.intervals["roc_auc"])


def test_report_equals_spark_evaluators(spark_frame):
    from pyspark.ml import evaluation

    report = binary_report("label", "probability", data=spark_frame)
    binary_evaluator = evaluation.BinaryClassificationEvaluator(
        rawPredictionCol="probability", numBins=0
    )
    for actual, name in [(report.roc_auc, "areaUnderROC"), (report.pr_auc, "areaUnderPR")]:
        assert actual == pytest.approx(binary_evaluator.setMetricName(name).evaluate(spark_frame))
    multiclass_evaluator = evaluation.MulticlassClassificationEvaluator(metricLabel=1)
    for actual, name in [
        (report.accuracy, "accuracy"),
        (report.precision, "precisionByLabel"),
        (report.recall, "recallByLabel"),
        (report.f1, "fMeasureByLabel"),
    ]:
        assert actual == pytest.approx(
            multiclass_evaluator.setMetricName(name).evaluate(spark_frame)
        )


@pytest.mark.parametrize("layout", ["vector", "struct", "array", "text"])
def test_every_vector_layout_gives_the_pandas_report(spark_frame, pandas_frame, layout):
    from pyspark.ml.functions import vector_to_array
    from pyspark.sql import functions as sql

    column = sql.col("probability")
    layouts = {
        "vector": column,
        "struct": sql.unwrap_udt(column),
        "array": vector_to_array(column),
        "text": column.cast("string"),
    }
    report = binary_report(data=spark_frame.withColumn("probability", layouts[layout]))
    assert get_metrics(report) == get_metrics(binary_report(data=pandas_frame))
    assert not report.approximate


@pytest.mark.parametrize("file_format", ["parquet", "json", "csv"])
def test_spark_output_directory_gives_the_pandas_report(
    spark_frame, pandas_frame, file_format, tmp_path
):
    if file_format == "csv":
        spark_frame = spark_frame.withColumn("probability", spark_frame.probability.cast("string"))
    writer = spark_frame.write.partitionBy("label").option("header", True).format(file_format)
    writer.save(str(tmp_path / "out"))
    report = binary_report(data=read_table(tmp_path / "out").frame)
    assert get_metrics(report) == get_metrics(binary_report(data=pandas_frame))


def test_to_pandas_gives_the_pandas_report(spark_frame, pandas_frame):
    assert get_metrics(binary_report(data=spark_frame.toPandas())) == get_metrics(
        binary_report(data=pandas_frame)
    )


@pytest.mark.parametrize("bins", [None, 50])
def test_incomplete_rows_are_counted_and_names_may_contain_dots(spark, bins):
    data = spark.sql(
        "select * from values ('no', 0.1D), ('Yes', 0.9D), ('yes', double('NaN')), (null, 0.5D), "
        "('no', null), ('no', double('-inf')) as rows(truth, `.pred_yes`)"
    )
    report = binary_report(data=data, bins=bins)
    assert (report.rows, report.left_out, report.roc_auc) == (2, 4, 1)


def test_too_many_distinct_scores_require_bins_and_counts_stay_exact(
    spark_frame, pandas_frame, monkeypatch
):
    monkeypatch.setattr("honest_tuning.metrics.spark.MAX_DISTINCT_SCORES", 60)
    with pytest.raises(InputError, match="at most 60 are counted exactly"):
        binary_report(data=spark_frame)
    binned = binary_report(data=spark_frame, bins=30, threshold=0.37)
    exact = binary_report(data=pandas_frame, threshold=0.37)
    assert binned.approximate
    assert "approximate" in str(binned)
    assert (binned.classes, binned.ks_table) == (exact.classes, exact.ks_table)
    assert binned.roc_auc == pytest.approx(exact.roc_auc, abs=1 / 30)
    thresholded = binary_report(data=pandas_frame, threshold=binned.ks_threshold)
    fpr = thresholded.fp / (thresholded.fp + thresholded.tn)
    assert thresholded.recall - fpr == pytest.approx(binned.ks)


@pytest.mark.parametrize("labels", [("stay", "leave"), (1, 0)], ids=str)
def test_string_indexer_order_is_used_without_caching(spark, labels, monkeypatch):
    from pyspark.ml import Pipeline, classification, evaluation, feature

    rng = np.random.default_rng(0)
    is_minority = rng.random(300) < 0.3
    rows = zip(
        np.take(labels, is_minority).tolist(), rng.normal(2 * is_minority).tolist(), strict=True
    )
    data = spark.createDataFrame(list(rows), ["label", "x"])
    stages = [
        feature.StringIndexer(inputCol="label", outputCol="code"),
        feature.VectorAssembler(inputCols=["x"], outputCol="features"),
        classification.LogisticRegression(labelCol="code"),
    ]
    scored = Pipeline(stages=stages).fit(data).transform(data)
    auc = evaluation.BinaryClassificationEvaluator(labelCol="code", numBins=0).evaluate(scored)
    accuracy = scored.where("code = prediction").count() / 300
    for method_name in ("persist", "cache"):
        monkeypatch.setattr(type(scored), method_name, None)
    for positive in labels:
        report = binary_report(data=scored, positive=positive)
        assert (report.roc_auc, report.accuracy) == pytest.approx((auc, accuracy))


@pytest.mark.parametrize("bins", [None, 500])
def test_confidence_and_weights_give_the_pandas_report(spark, bins, monkeypatch):
    monkeypatch.setattr("honest_tuning.metrics.spark.SAMPLE_SIZE", 50)
    pandas_frame = EXPORT_FORMATS["pycaret 3"](SimulatedPredictions(0)).assign(w=np.arange(200) / 7)
    report = binary_report(data=spark.createDataFrame(pandas_frame), weights="w", bins=bins)
    expected = get_metrics(binary_report(data=pandas_frame, weights="w"))
    assert get_metrics(report) == pytest.approx(expected, abs=1e-3 if bins else 1e-9)


def test_vector_of_three_probabilities_raises(spark):
    data = spark.sql("select 1 as label, array(0.2D, 0.3D, 0.5D) as probability")
    with pytest.raises(InputError, match="neither a number nor a pair"):
        binary_report(data=data)
