// Lays out the data that `build.py` passes in. All of it is set as text, never read as markup.
#let data = json(bytes(sys.inputs.data))
#set document(title: data.title)
#set page(paper: "a4", margin: 2cm, numbering: "1")
#set text(size: 10pt)
#show heading: set block(above: 1.4em, below: 0.8em)

#text(size: 18pt, weight: "bold", data.title)

#for notice in data.notices {
  block(width: 100%, inset: 8pt, fill: luma(238), notice)
}

#for section in data.sections {
  heading(section.title)
  for paragraph in section.paragraphs { par(paragraph) }
  for grid in section.tables {
    set text(size: 9pt)
    let rule = table.hline.with(stroke: 0.6pt)
    table(
      columns: (1fr,) + (auto,) * (grid.header.len() - 1),
      align: (x, _) => if x == 0 { left } else { right },
      stroke: none,
      inset: (x: 5pt, y: 3pt),
      table.header(rule(), ..grid.header.map(strong), rule(stroke: 0.3pt)),
      ..grid.rows.flatten(),
      rule(),
    )
  }
  for path in section.figures { block(above: 1.5em, image(path, width: 100%)) }
}
