"""Scripts behind the figures in docs/. Run them from the checkout: python -m benchmarks.NAME"""
