"""The demo: the article's SGD run and untuned SGD, each beside scikit-learn's Ridge."""

from sklearn.linear_model import Ridge
from sklearn.metrics import mean_squared_error

from . import SGDRidge
from .datasets import load_demo
from .metrics import accuracy_within


def main() -> None:
    show_article_run()
    show_automatic_rate()


def show_article_run() -> None:
    X_train, X_test, y_train, y_test = load_demo()
    print("The article's SGD on 200 rows, with alpha 0.005 in each step and learning rate 0.001\n")
    article = SGDRidge(
        0.005,
        scale_alpha=False,
        solver="sgd",
        learning_rate=0.001,
        max_iter=100,
        tol=1e-4,
        n_iter_no_change=1,
        random_state=0,
    ).fit(X_train, y_train)
    for epoch in range(0, article.n_iter_, 10):
        print(f"epoch {epoch:4d}  loss (MSE) {article.history_['mse'][epoch]:.4f}")
    default = SGDRidge().fit(X_train, y_train)
    models = {
        "article's SGD": article,
        "SGDRidge()": default,
        'Ridge(solver="sag")': Ridge(solver="sag", random_state=0).fit(X_train, y_train),
    }
    table = {f"weight {j}": [f"{m.coef_[j]:.4f}" for m in models.values()] for j in range(5)}
    table["intercept"] = [f"{model.intercept_:.4f}" for model in models.values()]
    for name, metric, digits in (("MSE", mean_squared_error, 5), ("accuracy", accuracy_within, 2)):
        for part, X, y in (("train", X_train, y_train), ("test", X_test, y_test)):
            scores = (metric(y, model.predict(X)) for model in models.values())
            table[f"{name}, {part}"] = [f"{score:.{digits}f}" for score in scores]
    print()
    for label, cells in {"": list(models), **table}.items():
        print(f"{label:16}" + "".join(f"{cell:>21}" for cell in cells))
    print("\nAccuracy is the share of predictions within 10% of the true value.")
    print(f"The article's SGD took {article.n_iter_} epochs.")
    print(f'SGDRidge() chose the "{default.solver_}" solver.')


def show_automatic_rate() -> None:
    X, _, y, _ = load_demo()
    model, ridge = SGDRidge(solver="sgd", random_state=0).fit(X, y), Ridge().fit(X, y)
    print('\nSGDRidge(solver="sgd") on the same rows, with no learning rate to choose\n')
    for index, objective in enumerate(model.history_["objective"]):
        print(f"objective after epoch {index}: {objective:.6f}")
    print()
    for name, fitted in ("SGD", model), ("Ridge", ridge):
        coef = "".join(f"{value:8.3f}" for value in fitted.coef_)
        print(f"{name:6}weights{coef}   intercept {fitted.intercept_:.3f}")
    print(f"The weights differ by at most {abs(model.coef_ - ridge.coef_).max():.0e}.")


if __name__ == "__main__":
    main()
