"""Turns the models of old timm releases into today's classes.

A pickle does not say which timm wrote it. So each hook goes by the attributes that it finds, and
leaves alone a layer that already has today's.
"""
