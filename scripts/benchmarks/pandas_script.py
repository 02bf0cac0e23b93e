"""What someone would write with pandas and scikit-learn's MLP, in place of `handprop`.

Usage: pandas_script.py train FILE TARGET MODEL, or pandas_script.py predict MODEL FILE.
"""

import pickle
import sys
from pathlib import Path

import pandas as pd


def train(file: str, target: str, path: str) -> None:
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.model_selection import train_test_split
    from sklearn.neural_network import MLPClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    xs = pd.read_csv(file)
    ys, numbers = xs.pop(target), list(xs.select_dtypes("number"))
    encoder = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), numbers),
        remainder=OneHotEncoder(handle_unknown="ignore"),
        sparse_threshold=0,
    )
    xs, test_xs, ys, test_ys = train_test_split(xs, ys, test_size=0.2, random_state=0)
    model = make_pipeline(encoder, MLPClassifier(random_state=0)).fit(xs, ys)
    print(model.score(xs, ys), model.score(test_xs, test_ys))
    Path(path).write_bytes(pickle.dumps(model))


def predict(path: str, file: str) -> None:
    model = pickle.loads(Path(path).read_bytes())
    answers = pd.DataFrame(model.predict_proba(pd.read_csv(file)), columns=model.classes_)
    answers.insert(0, "prediction", answers.idxmax(axis=1))
    answers.to_csv(sys.stdout, index=False, float_format="%.7g")


if __name__ == "__main__":
    {"train": train, "predict": predict}[sys.argv[1]](*sys.argv[2:])
