"""Learn a made-up category from four cluttered images, then find it in new ones."""

from matplotlib.figure import Figure

from partsmodel.bayes import Constellation, learn_prior
from partsmodel.bayes.toys import toy_images

others = [toy_images(category, 8)[0] for category in (1, 2)]
prior = learn_prior(others, backgrounds=toy_images(None, 30)[0])
train = toy_images(0, 4)[0]
model = Constellation(prior, n_parts=10).fit(train)

objects, backgrounds = toy_images(0, 20, seed=1)[0], toy_images(None, 20, seed=1)[0]
figure = Figure(figsize=(14, 8.4), layout="constrained")
rows = {"training": train, "new objects": objects[:4], "new backgrounds": backgrounds[:4]}
for panels, (title, images) in zip(figure.subplots(3, 4), rows.items(), strict=True):
    panels[0].set_ylabel(title)
    for panel, image in zip(panels, images, strict=True):
        panel.imshow(model.draw(image))
        panel.set(xticks=[], yticks=[])
figure.savefig("bayes_constellation.png")
hits, false_alarms = model.predict(objects).sum(), model.predict(backgrounds).sum()
print(f"present in {hits} of 20 objects and {false_alarms} of 20 backgrounds")
print("wrote bayes_constellation.png")
