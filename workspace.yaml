# Loads the project folder that PRICING_PROJECT names, by default data/demo.
load_from:
  - python_module:
      module_name: pricing_pipeline.defs.workspace
      location_name: pricing
