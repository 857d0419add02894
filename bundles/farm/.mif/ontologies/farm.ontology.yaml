ontology:
  id: farm
  version: 1.0.0
  extends: [mif-base]
entity_types:
  - name: field
    base: semantic
    schema:
      required: [acres]
      properties:
        acres: {type: number}
        crops: {type: array, items: {type: string}}
  - name: brook
    base: semantic
relationships:
  drains-to:
    from: [field]
    to: [brook]
    inverse: drains
    metadata:
      season: {type: string, enum: [winter, summer]}
