"""Differentiate the price of two apples, draw its graph, and train a digit classifier."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import nn
from autograd import Value
from visualize import draw

apple, count, tax = Value(100, "apple"), Value(2, "count"), Value(1.1, "tax")
price = (apple * count * tax).named("price")
price.backward()
print(f"price = {price:g}")
for leaf in apple, count, tax:
    print(f"  d price / d {leaf.label} = {leaf.grad:g}")
draw(price).save("apple.svg")
print("The graph is in apple.svg.\n")

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(
    X / 16, y, test_size=0.25, stratify=y, random_state=0
)
model = nn.MLP(64, [64, 10], seed=0)
optimizer = nn.AdamW(model.parameters(), lr=0.01, weight_decay=0.1)
history = nn.fit(
    model,
    X_train,
    y_train,
    loss=nn.cross_entropy,
    optimizer=optimizer,
    schedule=nn.CosineAnnealingLR(optimizer, 200),
    epochs=200,
    seed=0,
    progress="always",
)
print(f"Trained {'with a compiled step' if history.compiled else 'eagerly'}.")
print(
    f"Accuracy on {len(y_test)} held-out digits: {nn.accuracy(model.predict(X_test), y_test):.1%}"
)
