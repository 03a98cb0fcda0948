// Lays out the blocks that `output.py` passes in. All of it is set as text, never read as markup.
#let data = json("data.json")
#let quiet = luma(90)
#set document(title: data.title)
#set page(
  paper: "a4",
  margin: (x: 2cm, top: 2cm, bottom: 2.2cm),
  footer: context align(center, text(size: 9pt, fill: quiet, counter(page).display())),
)
#set text(size: 10.5pt, font: ("Libertinus Serif", ..data.fonts), hyphenate: false)
#set par(spacing: 0.9em)
#show heading.where(level: 1): set block(above: 1.7em, below: 0.8em)
#show heading.where(level: 2): set block(above: 1.3em, below: 0.7em)
#show figure: set block(above: 1.5em, below: 1.5em)
#show figure.where(kind: table): set figure.caption(position: top)
#show figure.caption: it => block(sticky: it.kind == table, width: 100%, {
  set align(left)
  set text(size: 9pt)
  [#strong[#it.supplement #context it.counter.display(it.numbering).] #it.body]
})

// Lets a long word, such as a path or a label without spaces, break anywhere.
#let words(value) = value.split(regex("[ \\p{Cc}]")).map(word => {
  if word.clusters().len() > 28 { word.clusters().map(box).join() } else { word }
}).join(" ")

#let led(it) = if it.lead != "" { strong(words(it.lead)) + " " } + words(it.text)

#let cell(it, marks) = {
  if it.bold { strong(it.text) } else if it.underlined { underline(offset: 1.6pt, it.text) } else { words(it.text) }
  if it.aside != "" { text(size: 0.83em, fill: quiet, (" " + it.aside).replace(" ", "\u{202f}")) }
  if marks { box(width: 0.55em, align(right, super(it.mark))) }
}

#let band(it, text-columns) = layout(room => {
  let count = it.header.len()
  let marks = range(count).map(x => it.rows.any(row => row.at(x).mark != ""))
  let small = text.with(size: 9pt)
  let inset = if count > 8 { 3pt } else { 5pt }
  let rows = (it.rows + it.footer).map(row => row.zip(marks).map(pair => cell(..pair)))
  // Numbers keep their width. Words share the rest, and the longest of them wrap.
  let widths = range(count).map(x => {
    let title = it.header.at(x)
    let parts = if title.len() > 9 and count > 5 { title.split(" ") } else { (title,) }
    let title = parts.map(strong)
    calc.max(..(title + rows.map(row => row.at(x))).map(part => measure(small(part)).width)) + 2 * inset + 0.1pt
  })
  // Where that leaves the words too little, the type shrinks.
  let least = widths.enumerate().map(((x, width)) => if x < text-columns { calc.min(width, 100pt) } else { width })
  let factor = calc.min(1, room.width / least.sum())
  widths = widths.map(width => factor * width)
  set text(size: factor * 9pt)
  let left-over = room.width - widths.slice(text-columns).sum(default: 0pt)
  let by-width = range(text-columns).sorted(key: x => widths.at(x))
  for (n, x) in by-width.enumerate() {
    widths.at(x) = calc.min(widths.at(x), left-over / (text-columns - n))
    left-over -= widths.at(x)
  }
  let rule = table.hline.with(stroke: 0.7pt)
  let spans = it.spans.map(((title, width)) => table.cell(colspan: width, align: center + bottom, {
    block(width: 100%, stroke: (bottom: 0.35pt), outset: (bottom: 3pt), strong(words(title)))
  }))
  let body = rows.map(row => row.map(table.cell.with(breakable: false)))
  table(
    columns: widths.map(width => width + left-over / count),
    align: (x, y) => (if x < text-columns { left } else { right }) + if y <= calc.min(it.spans.len(), 1) { bottom } else { top },
    stroke: none,
    inset: (x: factor * inset, y: 3.2pt),
    table.header(rule(), ..if spans != () { ([], ..spans) }, ..it.header.map(strong), rule(stroke: 0.35pt)),
    ..body.slice(0, it.rows.len()).flatten(),
    ..if it.footer != () { (rule(stroke: 0.35pt), ..body.slice(it.rows.len()).flatten()) },
    rule(),
  )
})

#block(below: 0.9em, text(size: 20pt, weight: "bold", words(data.title)))
#text(fill: quiet, words(data.subtitle))

#let set-blocks(blocks) = for (n, it) in blocks.enumerate() {
  if it.kind == "chart" {
    figure(layout(room => {
      let full = image(it.path, width: room.width, alt: it.caption)
      if measure(full).height > 22cm { image(it.path, height: 22cm, alt: it.caption) } else { full }
    }), kind: image, caption: words(it.caption))
  } else if it.kind == "table" {
    let rows = it.bands.map(part => part.rows).join()
    show figure: set block(breakable: rows.len() > 16 or rows.flatten().map(c => c.text.len()).sum() > 2000)
    set par(leading: 0.45em)
    figure(it.bands.map(part => {
      block(width: 100%, breakable: part.spans == () or part.rows.len() > 30, band(part, it.text_columns))
    }).join(), kind: table, caption: words(it.caption))
  } else if it.kind == "section" {
    heading(words(it.text))
  } else if it.kind == "subsection" {
    heading(level: 2, words(it.text))
  } else if it.kind == "item" {
    block(above: 0.65em, below: if blocks.at(n + 1, default: it).kind == "item" { 0.65em } else { 1em }, list(text(size: 9.5pt, led(it))))
  } else if it.kind == "notice" {
    block(width: 100%, inset: 7pt, fill: luma(240), words(it.text))
  } else if it.kind == "code" {
    let mono = text(font: "DejaVu Sans Mono", size: 8pt, words(it.text))
    block(width: 100%, inset: 7pt, fill: luma(245), mono)
  } else {
    let introduces = blocks.at(n - 1).kind == "section"
    block(sticky: introduces, par(led(it)))
  }
}

// The last section, the methods, stays on one page if it can.
#let last = data.blocks.len() - 1 - data.blocks.rev().position(it => it.kind == "section")
#set-blocks(data.blocks.slice(0, last))
#v(1.7em, weak: true)
#layout(room => {
  let methods = set-blocks(data.blocks.slice(last))
  block(breakable: measure(methods, width: room.width).height > room.height, methods)
})
