// Lists each text in the page's SVG that is clipped, too small, or overlaps another element.
() => {
  const svg = document.querySelector("svg"), bounds = svg.getBoundingClientRect(), violations = [];
  const texts = [...svg.querySelectorAll("text")].filter((t) => t.textContent).map((t) => {
    const r = t.getBoundingClientRect(), size = parseFloat(getComputedStyle(t).fontSize);
    const middle = r.y + r.height / 2;  // The line's box is taller than its letters.
    if (size * Math.min(1, 900 / bounds.width) < 11) violations.push(`small: ${t.textContent}`);
    return {t, left: r.left, right: r.right, top: middle - .4 * size, bottom: middle + .4 * size};
  });
  const intersects = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  const contains = (a, b) => a.left <= b.left && b.right <= a.right && a.top <= b.top && b.bottom <= a.bottom;
  const shapes = [...svg.querySelectorAll(".front")].map((s) => [s, s.getBoundingClientRect()]);
  const points = [...svg.querySelectorAll(".edge .forward, .edge .backward")].flatMap((path) => {
    const matrix = path.getScreenCTM();
    return Array.from({length: path.getTotalLength() / 4}, (_, i) => path.getPointAtLength(4 * i).matrixTransform(matrix));
  });
  texts.forEach((a, i) => {
    const name = a.t.textContent;
    if (!contains(bounds, a)) violations.push(`clipped: ${name}`);
    for (const b of texts.slice(0, i)) if (intersects(a, b)) violations.push(`overlap: ${name}, ${b.t.textContent}`);
    for (const [shape, r] of shapes)
      if (intersects(a, r) && !(contains(r, a) && shape.parentNode.contains(a.t))) violations.push(`on a box: ${name}`);
    if (points.some((p) => intersects(a, {left: p.x - 1.5, right: p.x + 1.5, top: p.y - 1.5, bottom: p.y + 1.5}))) violations.push(`on an edge: ${name}`);
  });
  return violations;
}
