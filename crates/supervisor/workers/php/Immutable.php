<?php

declare(strict_types=1);

namespace FissionConsole;

/** PSR-7's way to change a value: in a copy. */
trait Immutable
{
    private function with(string $property, mixed $value): static
    {
        $copy = clone $this;
        $copy->$property = $value;
        return $copy;
    }
}
