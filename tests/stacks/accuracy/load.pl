# An endless, varied load for Perl.
my %h; my $n = 0;
while (1) {
  my @a = sort { $a <=> $b } map { ($_ * 7919 + $n) % 1009 } 1..300;
  my $s = join ",", @a; $s =~ s/(\d)(\d)/$2$1/g;
  $h{$_}++ for split /,/, $s; delete $h{$_} for grep { length($_) % 2 } keys %h;
  my $t = sprintf("%.3f %s", sqrt($n++), uc reverse $s); eval "1+$n"; eval { die "x\n" };
}
