"""Pairs the files of one or two trees and judges them. It reads data only: no suite, no pickle, no device."""
