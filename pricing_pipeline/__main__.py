from pricing_pipeline.cli import main

main()
